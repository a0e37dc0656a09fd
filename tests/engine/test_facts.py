import pytest

from ctxgc.engine.lost_facts import contains_name


@pytest.mark.parametrize(
    ("text", "name", "shown"),
    [
        ("see INV-12", "INV-1", False),
        ("INV-12 and INV-1.", "INV-1", True),
        ("src/a.py", "a.py", True),
        ("data.py", "a.py", False),
        ("US$40 in all", "$40", True),
        ("发票INV-1已付", "INV-1", True),
    ],
)
def test_a_name_is_shown_only_as_itself(text, name, shown):
    assert contains_name(text, name) is shown
