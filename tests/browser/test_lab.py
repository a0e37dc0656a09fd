import pytest
from playwright.sync_api import expect

from ctxgc.lab.work import run_next_experiment
from tests.lab.test_views import HISTORY

pytestmark = pytest.mark.browser


def test_an_experiment_is_run_a_loss_opened_and_the_winner_applied(visit, page, new_session):
    session = new_session(*HISTORY, title="Long", policy="restart", model="gpt-4o")
    visit(f"/sessions/{session.id}/")
    page.get_by_role("link", name="Try in the lab").click()
    page.get_by_label("Budgets").fill("3k")
    page.get_by_role("button", name="Run the experiment").click()
    expect(page.locator("#progress")).to_contain_text("Waiting for a worker")
    assert run_next_experiment()
    verdict = page.get_by_role("region", name="Verdict")
    expect(verdict).to_contain_text("at 3,000 wins")
    expect(verdict.get_by_role("link")).to_have_count(0)  # it has no losses to list

    page.get_by_role("row", name="Sliding window").get_by_role("link").first.click()
    page.get_by_role("link", name="secret_total").click()
    expect(page.locator("mark")).to_have_text(["secret_total"] * 2)

    page.get_by_role("link", name="Experiment").click()
    winner = verdict.get_by_role("heading").inner_text().split()[0]
    page.get_by_role("button", name="Apply to 1 session").click()
    expect(page.locator("#notices")).to_contain_text(f"Applied {winner} at 3,000")
    session.refresh_from_db()
    assert (session.policy.name, session.budget) == (winner, 3_000)
