"""The guarantees, over random histories, pins, policies and repeated runs."""

import json
import os
from unittest import mock

import pytest
from django.db import connection, transaction
from django.db.models import F
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from ctxgc.accounts.users import get_or_create_admin
from ctxgc.engine.layout.build import OPENING_FILLER
from ctxgc.engine.policy import BUILT_IN_POLICIES
from ctxgc.engine.values import Dialect, State
from ctxgc.models import Session, Span
from ctxgc.models.part_status import PART_STATUS_FIELDS
from ctxgc.ops.doctor.data import check_session
from ctxgc.sessions.collect import collect, plan_collection
from ctxgc.sessions.coverage import summary_lineage
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.history import export_json
from ctxgc.sessions.log import undoable_run
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.setup import Setup, configure, create_session
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from ctxgc.summaries.editing import override, reset
from ctxgc.summaries.jobs import request_summary
from ctxgc.summaries.queries import active_job
from ctxgc.summaries.work import run_job
from tests import histories
from tests.build import OPERATOR, add, assistant, filler, strings, system, user
from tests.providers import check_anthropic, check_openai, check_responses, flat, openai_tokens

# For a longer search: GUARANTEE_EXAMPLES=500 pytest tests/test_guarantees.py
# The examples are the same on both databases, so PostgreSQL, where they cost more, repeats fewer.
EXAMPLES = int(os.environ.get("GUARANTEE_EXAMPLES", 20 if connection.vendor == "sqlite" else 6))
budgets = st.sampled_from([900, 2000, 2000, 5000])


class Life(RuleBasedStateMachine):
    """One session, put through whatever an agent and an operator might do."""

    dialect = Dialect.OPENAI

    def __init__(self):
        super().__init__()
        self.atomic = transaction.atomic()
        self.atomic.__enter__()
        self.appended = []
        self.prefixes = {}  # for each signature, the request that it was made in answer to
        self.standings = {}  # how the parts stood before each run, by its number
        self.undone = False

    def teardown(self):
        try:
            # The doctor must find no fault with anything that the product can do by itself.
            findings = check_session(self.session.id) if hasattr(self, "session") else []
        finally:
            transaction.set_rollback(True)
            self.atomic.__exit__(None, None, None)
        assert [finding for finding in findings if finding.level == "fault"] == []

    @initialize(
        policy=st.sampled_from([*BUILT_IN_POLICIES, "tracing"]),
        overrides=histories.policies,
        budget=budgets,
        opening=st.sampled_from(
            [[], [user("Fix it.")], [system("Be careful."), user(filler(300))]]
        ),
    )
    def start(self, policy, overrides, budget, opening):
        setup = Setup(policy=policy, overrides=overrides, budget=budget)
        self.session = create_session(get_or_create_admin(), setup)
        self.add(opening)

    def add(self, messages):
        before, runs = next_payload(self.session.id), self.session.run_count
        self.write(lambda: add(self.session, *messages, dialect=self.dialect))
        self.appended += messages
        complete = not before.heap.cursor.open_calls and before.heap.cursor.task_end
        # A placeholder that ends the payload, after a prune too, gives way to a user's message.
        if (
            complete
            and before.render()["messages"][-1] != user(OPENING_FILLER)
            and runs == self.session.run_count
            and not before.heap.policy.consolidated_index
        ):
            after = next_payload(self.session.id)
            old, new = (context.render()["messages"] for context in (before, after))
            assert json.dumps(new[: len(old)]) == json.dumps(old)
            old, new = (flat(context.render(Dialect.ANTHROPIC)) for context in (before, after))
            assert new[: len(old)] == old
            old, new = (context.render(Dialect.RESPONSES)["input"] for context in (before, after))
            assert json.dumps(new[: len(old)]) == json.dumps(old)

    def write(self, action, collects=True):
        standings, runs = self.parts(), self.session.run_count
        action()
        self.session.refresh_from_db()
        if self.session.run_count == runs + 1:
            self.standings[runs + 1] = standings
        self.undone &= not collects

    def parts(self):
        return {
            row.pop("number"): row
            for row in self.session.parts.values("number", *PART_STATUS_FIELDS)
        }

    @rule(data=st.data())
    def append(self, data):
        steps = getattr(histories, f"{self.dialect}_steps")
        for step in data.draw(st.lists(steps, min_size=1, max_size=4)):
            reply = [item for item in step if not item.get("type", "").endswith("_output")]
            first = len(reply) if step[0].get("type") == "reasoning" else 1
            cut = data.draw(st.sampled_from([first, len(step)]))
            for messages in filter(None, (step[:cut], step[cut:])):
                self.add(messages)

    @precondition(lambda self: self.dialect is Dialect.ANTHROPIC)
    @rule(calls=st.booleans(), output=histories.texts)
    def think(self, calls, output):
        signature = f"signature-{len(self.appended)}"
        request = next_payload(self.session.id, sending=True).render(Dialect.ANTHROPIC)
        self.prefixes[signature] = flat(request)
        content = [
            {"type": "thinking", "thinking": filler(40), "signature": signature},
            {"type": "text", "text": "Let me look."},
            *([{"type": "tool_use", "id": signature, "name": "ls", "input": {}}] * calls),
        ]
        self.add([assistant(content)])
        answer = {"type": "tool_result", "tool_use_id": signature, "content": output}
        self.add([user([answer] if calls else "Go on.")])

    @precondition(lambda self: self.session.part_count)
    @rule(state=st.sampled_from(State), back=st.integers(0, 30), whole=st.booleans())
    def set_state(self, state, back, whole):
        count = self.session.message_count if whole else self.session.part_count
        ids = {"message_ids" if whole else "part_ids": [count - back % count]}
        self.write(lambda: set_state(self.session.id, state, OPERATOR, **ids))

    @rule(budget=st.none() | budgets)
    def collect_as_previewed(self, budget):
        before = self.parts()
        plan, version = plan_collection(self.session.id, budget)
        assert self.parts() == before
        self.write(lambda: collect(self.session.id, OPERATOR, budget=budget, previewed=version))
        moved = {n: row["fate"] for n, row in self.parts().items() if row != before[n]}
        assert moved == {change.after.id: change.after.fate for change in plan.changes}

    @rule(how=st.sampled_from(["worker", "worker", "asked", "rebuild", "override", "reset"]))
    def summarize(self, how):
        if how == "override":
            self.write(lambda: override(self.session.id, "All is well.", OPERATOR))
        elif how == "reset":
            self.write(lambda: reset(self.session.id, OPERATOR))
        else:
            if how != "worker":
                self.write(
                    lambda: request_summary(self.session.id, OPERATOR, rebuild=how == "rebuild"),
                    collects=False,
                )
            if job := active_job(self.session):
                self.write(lambda: run_job(job.id), collects=False)
                assert not self.session.jobs.exclude(error="").exists()

    @rule(overrides=histories.policies)
    def configure(self, overrides):
        self.write(lambda: configure(self.session.id, Setup(overrides=overrides), OPERATOR))

    @rule(back=st.integers(0, 10), text=histories.texts)
    def edit(self, back, text):
        editable = self.session.parts.filter(
            kind__in=["text", "tool_result"], message__role__in=["user", "tool"]
        )
        if part := editable.order_by("-number")[back : back + 1].first():
            self.write(lambda: edit_part(self.session.id, part.number, text, OPERATOR))

    @precondition(lambda self: undoable_run(self.session))
    @rule()
    def undo(self):
        run = undo(self.session.id, OPERATOR).undoes
        self.session.refresh_from_db()
        self.undone = True
        now = self.parts()
        for number, standing in self.standings.get(run.number, {}).items():
            still_out = now[number]["reason"] == "unbound" or standing["state"] == "PRUNED"
            assert now[number] == standing or (
                still_out and now[number]["state"] == standing["state"]
            )

    @rule()
    def fail_while_collecting(self):
        before = (self.parts(), Session.objects.values().get(id=self.session.id))
        with mock.patch("ctxgc.sessions.runs.record_cache_break", side_effect=OSError("disk full")):
            try:
                add(self.session, assistant(filler(6000)), user("More."), dialect=self.dialect)
            except OSError:
                assert (self.parts(), Session.objects.values().get(id=self.session.id)) == before
            else:
                self.appended += [assistant(filler(6000)), user("More.")]
                self.undone = False

    @invariant()
    def nothing_is_lost(self):
        exported = export_json(self.session, self.dialect)
        head = [system(exported["system"])] if "system" in exported else []
        if "input" in exported:  # its keys may come in another order
            assert exported["input"] == self.appended
        else:
            assert json.dumps(head + exported["messages"]) == json.dumps(self.appended)

    @invariant()
    def the_payload_is_valid_holds_the_pins_and_fits(self):
        context = next_payload(self.session.id, sending=True)
        openai, anthropic = context.render(), context.render(Dialect.ANTHROPIC)
        check_openai(openai)
        check_anthropic(anthropic)
        check_responses(responses := context.render(Dialect.RESPONSES))
        self.check_signatures(anthropic, context.payload.unbound)
        text = "\n".join(strings(openai))
        pinned = self.session.parts.filter(state=State.PINNED, seal="")
        for part in pinned.exclude(kind="blob"):
            assert part.text in text
            if part.kind in ("text", "tool_result") and part.tool != "shell":
                assert part.text in "\n".join(strings(responses))
            assert {p.state for p in self.session.parts.filter(group=part.group)} == {"PINNED"}
        assert openai_tokens(openai) <= context.payload.tokens
        if context.payload.tokens > self.session.budget:
            assert self.session.health == "cannot_fit" or self.undone
        if self.session.health == "cannot_fit":
            self.check_it_really_cannot_fit(context)

    @invariant()
    def the_request_stays_and_the_models_words_are_whole_or_absent(self):
        parts = self.session.parts.select_related("message").order_by("number")
        said = [
            part
            for part in parts.filter(message__role="user").exclude(kind="tool_result")
            if part.text.strip()
        ]
        if said and said[-1].state != "PRUNED" and not self.undone:
            assert said[-1].fate != "collected"
            assert said[-1].fate == "live" or self.session.health != "ok"
        written = parts.filter(message__role="assistant").exclude(stub="")
        assert not written.exclude(reason__in=["pruned", "expired"]).exists()

    def check_signatures(self, request, unbound):
        sent = flat(request)
        for at, (_, block) in enumerate(sent):
            if block["type"] == "thinking":
                assert block["thinking"] == filler(40)
                assert unbound or sent[:at] == self.prefixes[block["signature"]]

    def check_it_really_cannot_fit(self, context):
        shares = context.payload.shares
        stubs_and_signed_turn = 250
        fixed = shares["system"] + shares["pinned"] + shares["metadata"] + stubs_and_signed_turn
        index_room = 100 * context.heap.policy.consolidated_index
        assert fixed + index_room > self.session.budget

    @invariant()
    def every_absence_is_explained(self):
        for part in self.session.parts.exclude(fate="live"):
            record = part.records.get(run__number=part.fate_run)
            assert (record.new_fate, record.new_reason) == (part.fate, part.reason)

    @invariant()
    def nothing_is_summarized_twice_or_skipped_and_nothing_pruned_is_summarized(self):
        shown = self.session.last_run and self.session.last_run.summary
        versions = [*summary_lineage(self.session.summary), *summary_lineage(shown)]
        if self.session.summaries.filter(id__in=versions, source="manual").exists():
            return  # it is kept through edits and prunes
        spans = Span.objects.filter(
            summary__in=summary_lineage(self.session.summary), revision=F("part__revision")
        )
        for part in self.session.parts.filter(coverage="summary"):
            ends = [0]
            for start, end in spans.filter(part=part).order_by("start").values_list("start", "end"):
                assert start == ends[-1]
                ends.append(end)
            assert len(ends) > 1
            assert ends[-1] == len(part.text)
        assert not Span.objects.filter(
            summary__in=summary_lineage(shown), part__state="PRUNED"
        ).exists()

    @invariant()
    def the_totals_add_up(self):
        tokens = sum(self.session.parts.values_list("tokens", flat=True))
        assert self.session.history_tokens == tokens


@pytest.mark.slow
@pytest.mark.parametrize("dialect", Dialect)
def test_the_guarantees_hold(db, dialect):
    run_state_machine_as_test(
        type("Life", (Life,), {"dialect": dialect}),
        settings=settings(
            max_examples=EXAMPLES,
            stateful_step_count=25,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
