import json
from itertools import chain

from tests.build import filler, user
from tests.engine.replaying import last_payload, step


def ledger_after(*history):
    work = (step("Read", filler(400, n)) for n in range(14))
    return last_payload(user("Go."), *history, *chain(*work), keep_last_n_messages=2).note


def test_a_value_keeps_its_label_and_its_status():
    record = {"booking_id": "7QK204", "due": "2031-05-20", "x": filler(900), "status": "cancelled"}
    ledger = ledger_after(*step("get_booking", json.dumps(record)))
    assert "\nbooking_id: 7QK204 (cancelled)" in ledger
    assert "\ndue: 2031-05-20" in ledger


def test_a_shared_folder_is_named_once():
    paths = "\n".join(f"/home/ada/work/shop/app/file_{n}.py" for n in range(8))
    ledger = ledger_after(*step("Glob", f"{filler(900)}\n{paths}\n{filler(900, 1)}"))
    assert ledger.count("/home/ada") == 1
    assert "Files in /home/ada/work/shop/: app/file_0.py app/file_1.py" in ledger


def test_fragments_bare_numbers_and_library_constants_are_left_out():
    code = f"{filler(900)}\n//this.label\n0x7f3a91c2 48210977\nORD-20931\n{filler(900, 1)}"
    library = step(
        "Read", f"{filler(900, 2)}\nMAX_RETRIES\n{filler(900)}", path="node_modules/a.js"
    )
    ledger = ledger_after(*step("Read", code), *library)
    assert "ORD-20931" in ledger
    assert not any(junk in ledger for junk in ("this.label", "0x7f", "48210977", "MAX_RETRIES"))
    assert ledger.count("20931") == 1


def test_the_figures_in_a_reminder_that_ends_a_result_are_no_names():
    reminder = "<system-reminder>\nToken usage: 40569/180000\n</system-reminder>"
    ledger = ledger_after(*step("Read", f"{filler(900)}\nORD-20931\n{filler(900)}\n\n{reminder}"))
    assert "ORD-20931" in ledger
    assert "40569" not in ledger
