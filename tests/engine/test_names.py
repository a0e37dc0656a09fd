import json

from ctxgc.engine.names import NameKind, name_kind, names_in


def test_names_are_what_a_person_would_have_to_look_up():
    text = (
        "Yesterday I opened ./src/billing/tax.py and called roundHalfUp on INV-20931: it gave"
        " $1,284.50, due 2026-03-01. See https://docs.example.com/tax, or ask mia@example.com."
    )
    assert {name: name_kind(name) for name in names_in(text)} == {
        "src/billing/tax.py": NameKind.FILE,
        "roundHalfUp": NameKind.SYMBOL,
        "INV-20931": NameKind.ID,
        "20931": NameKind.ID,
        "$1,284.50": NameKind.VALUE,
        "2026-03-01": NameKind.VALUE,
        "https://docs.example.com/tax": NameKind.LINK,
        "mia@example.com": NameKind.LINK,
    }


def test_encoded_data_has_no_names():
    assert names_in("aB3/x9Zq+" * 500) == set()


def test_an_amount_with_its_currency_after_it_is_a_name():
    assert "1,200.50 USD" in names_in("It came to 1,200.50 USD in all.")


def test_an_id_is_found_right_against_ideograms():
    assert "INV-20931" in names_in("发票INV-20931已付")


def test_an_escape_in_json_is_no_part_of_a_name():
    output = json.dumps({"out": "Done.\nTesting\nINV-20931\tround_up in C:\\new_dir"})
    assert names_in(output) == {"INV-20931", "20931", "round_up", "new_dir"}


def test_the_end_of_a_glob_is_no_file():
    assert names_in("Run pkg/*_test.go and **/setup.py, then read **/etc/app.ini**.") == {
        "/etc/app.ini"
    }
