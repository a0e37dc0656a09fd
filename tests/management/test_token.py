from ctxgc.accounts.access import find_token


def test_create_prints_only_the_token_and_list_never_shows_it(ctxgc):
    secret = ctxgc("token", "create", "ci", "--role", "viewer").out.removesuffix("\n")
    assert find_token(secret).role == "viewer"
    assert ctxgc("token", "list").out == f"ci  viewer  …{secret[-4:]}  never used\n"
    assert "already named 'ci'" in ctxgc("token", "create", "ci").err
    ctxgc("token", "revoke", "ci")
    assert ctxgc("token", "list").out == ""


def test_a_token_goes_from_observing_to_collecting(ctxgc):
    secret = ctxgc("token", "create", "bot", "--observe").out.strip()
    assert ctxgc("token", "list").out.endswith("observes\n")
    ctxgc("token", "mode", "bot", "collect")
    assert not find_token(secret).observe
