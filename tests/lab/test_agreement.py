import json
import math

import pytest

from ctxgc.lab.proof.agreement import Agreement, Reply, same_step


def calling(tool, text="", **arguments):
    return Reply(text, ((tool, json.dumps(arguments)),))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (calling("read", "Next.", path="a.py"), calling("read", path="a.py", limit=9), True),
        (calling("read", path="a.py"), calling("read", path="b.py"), False),
        (calling("read", path="a.py"), calling("write", path="a.py"), False),
        (calling("ed", command="view", path="a"), calling("ed", command="create", path="a"), False),
        (calling("grep", pattern="x", path="."), calling("grep", pattern="y", path="."), False),
        (calling("bash", command="ls  -l", why="a"), calling("bash", command="ls -l"), True),
        (calling("bash", command="ls"), calling("bash", command="rm"), False),
        (calling("refund", id=1, amount=5), calling("refund", amount=5, id=1), True),
        (calling("refund", id=1, amount=5), calling("refund", id=1, amount=50), False),
        (Reply("", (("read", '{"path": '),)), Reply("", (("read", "[1]"),)), False),
        (calling("read", "Reading."), Reply("Reading."), False),
        (Reply("Your order ships on Monday."), Reply("your order ships Monday"), True),
        (Reply("Your order ships on Monday."), Reply("Which order do you mean?"), False),
        (Reply("注文は月曜日に発送します"), Reply("注文は月曜に発送されます"), True),
        (Reply("Let me see.\n```sh\nls\n```"), Reply("First the files.\n```sh\nls\n```"), True),
        (Reply("Let me see.\n```sh\nls\n```"), Reply("Let me see.\n```sh\npwd\n```"), False),
        (Reply("No.", refused=True), Reply("No.", refused=True), False),
        (Reply(" "), Reply(" "), False),
    ],
)
def test_two_replies_agree_if_they_take_the_same_step(one, other, same):
    assert same_step(one, other) is same_step(other, one) is same


def test_a_small_sample_with_no_disagreement_does_not_claim_certainty():
    assert Agreement([(True, 2)]).interval == (-1, 1)
    assert "could still lower agreement by up to 13 points" in Agreement([(True, 2)] * 20).headline
    assert "too few" in Agreement([(True, 0), (False, 0)]).headline
    assert "seldom agrees with itself" in Agreement([(False, 0)] * 200).headline


def test_the_interval_goes_by_pairs_so_hard_turns_do_not_widen_it():
    mixed, easy = Agreement([(True, 2), (False, 0)] * 25), Agreement([(True, 2)] * 50)
    assert (mixed.with_itself, mixed.with_payload, mixed.interval) == (0.5, 0.5, easy.interval)


@pytest.mark.parametrize("count", [10, 20, 50])
@pytest.mark.parametrize(
    ("worse", "better"), [(0.05, 0), (0.15, 0), (0.5, 0), (0.9, 0), (0.1, 0.2), (0.3, 0.2)]
)
def test_the_interval_covers_the_true_difference_about_as_often_as_it_says(count, worse, better):
    """Summed over every sample that there can be."""
    truth, covered = better / 2 - worse, 0
    for down in range(count + 1):
        for up in range(count - down + 1):
            level = count - down - up
            turns = [(True, 0)] * down + [(False, 1)] * up + [(True, 2)] * level
            low, high = Agreement(turns).interval
            ways = math.comb(count, down) * math.comb(count - down, up)
            chance = ways * worse**down * better**up * (1 - worse - better) ** level
            covered += chance * (low <= truth <= high)
    assert covered > 0.94
