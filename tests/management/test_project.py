from ctxgc.accounts.access import find_token
from ctxgc.models import Session


def test_a_project_gives_its_defaults_to_what_is_imported_into_it(ctxgc, recording):
    ctxgc("project", "create", "team", "--policy", "restart", "--budget", "9k")
    assert ctxgc("project", "list").out == "default  tracing\nteam  restart  budget 9,000\n"
    ctxgc("import", recording, "--project", "team")
    session = Session.objects.get()
    assert (session.project_id, session.policy.name, session.budget) == ("team", "restart", 9_000)
    wrong = ctxgc("import", recording, "--parent", session.id, "--project", "default")
    assert "is in project team" in wrong.err


def test_bad_names_are_refused_with_their_cause(ctxgc):
    assert "already named 'default'" in ctxgc("project", "create", "default").err
    assert "letters, digits" in ctxgc("project", "create", "a/b").err
    assert "no policy is named" in ctxgc("project", "create", "a", "--policy", "b").err
    assert "no project is named 'a'" in ctxgc("token", "create", "bot", "--project", "a").err


def test_two_projects_may_each_have_a_token_of_one_name(ctxgc):
    ctxgc("project", "create", "team")
    ours = ctxgc("token", "create", "bot").out.strip()
    assert find_token(ctxgc("token", "create", "bot", "--project", "team").out).project_id == "team"
    assert "add --project" in ctxgc("token", "revoke", "bot").err
    ctxgc("token", "revoke", "bot", "--project", "team")
    assert ctxgc("token", "list").out == f"bot  agent  …{ours[-4:]}  never used\n"
