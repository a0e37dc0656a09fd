from tests.build import user


def test_search_prints_the_best_results_as_json(ctxgc, new_session):
    session = new_session(user("An invoice."), user("Invoice INV-1 is late."))
    new_session(user("INV-1 invoice"))
    printed = ctxgc("search", "INV-1", "invoice", "--session", session.id, "--top-k", 1, "--json")
    best = {"message_id": 2, "part_id": 2, "snippet": "Invoice INV-1 is late."}
    assert printed.json == {"results": [{"session": session.id, **best}]}


def test_search_sends_no_control_codes_to_the_terminal(ctxgc, new_session):
    session = new_session(user("tulip \x1b]0;title\x07"))
    printed = ctxgc("search", "tulip").out
    assert printed == f"{session.id}  message 1, part 1  user  live\n    tulip  ]0;title \n"


def test_search_names_an_unknown_session(ctxgc):
    printed = ctxgc("search", "tulip", "--session", "nope")
    assert (printed.status, printed.err) == (1, "ctxgc: no session has the id 'nope'\n")
