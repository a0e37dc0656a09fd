"""Defaults, members and what stays apart. tests/security/test_projects.py tries every route."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from ctxgc.accounts.access import find_token, may_change_policy
from ctxgc.accounts.projects import create_project
from ctxgc.accounts.tokens import create_token, grant_session, set_observe
from ctxgc.engine.values import State
from ctxgc.errors import BadInput, Unauthenticated
from ctxgc.formats.sources import InputFile, unpack_file
from ctxgc.imports.exports import export_to_file
from ctxgc.imports.files import Importer, import_sources
from ctxgc.imports.uploads import import_next_upload, queue_upload
from ctxgc.models import Clearing, Policy, Project, Session, Upload, User
from ctxgc.models.token import UserInProject
from ctxgc.purge.requests import purge_sessions, purge_string
from ctxgc.purge.retention import expire_sessions
from ctxgc.purge.work import run_purge
from ctxgc.sessions.setup import Setup, create_session
from ctxgc.sessions.state import set_state
from tests.api.conftest import Api
from tests.build import OPERATOR, add, assistant, sent_text, user
from tests.web.pages import words

KEY = "sk-leaked-7731-tulip"


@pytest.fixture
def team(db, data_folder):
    return create_project("team", "restart", 9_000)


@pytest.fixture
def member(team):
    person = User.objects.create_user("kim")
    person.memberships.create(project=team, role="operator")
    return person


@pytest.fixture
def theirs(member, team):
    session = create_session(UserInProject(member, team), Setup("Theirs"))
    add(session, user(f"Use {KEY}."))
    return session


@pytest.fixture
def api(client, owner, team):
    return Api(client, create_token(owner, "ops", "operator", project="team")[1])


def test_a_new_session_takes_its_projects_defaults_where_it_names_none(api):
    plain = api.ok("POST", "/sessions")
    own = api.ok("POST", "/sessions", {"policy": "tracing", "budget": None})
    child = api.ok("POST", "/sessions", {"parent": own["id"]})
    assert (plain["policy"], plain["budget"]) == ("restart", 9_000)
    assert own["policy"] == child["policy"] == "tracing"
    assert own["budget"] == child["budget"] > 100_000


def test_a_token_follows_its_projects_mode_until_it_has_its_own(owner, team):
    token, secret = create_token(owner, "bot", "agent", project="team")
    Project.objects.filter(name="team").update(observe=True)
    assert find_token(secret).observes
    set_observe(token, False)
    assert not find_token(secret).observes


def test_a_token_stops_with_its_makers_rights_in_its_own_project(member):
    member.memberships.create(project_id="default", role="operator")
    roles = ("operator", "viewer", "agent")
    operator, viewer, agent = (create_token(member, r, r, project="team")[1] for r in roles)
    member.memberships.filter(project="team").update(role="viewer")
    with pytest.raises(Unauthenticated, match="is now a viewer"):
        find_token(operator)
    assert find_token(viewer)
    member.memberships.filter(project="team").delete()
    with pytest.raises(Unauthenticated, match="no longer has access"):
        find_token(viewer)
    assert find_token(agent)


def test_a_session_is_not_given_to_another_projects_token(owner, theirs):
    with pytest.raises(BadInput, match="another project"):
        grant_session(create_token(owner, "bot", "agent")[0], theirs)


def test_a_tokens_purge_of_a_string_everywhere_stays_in_its_project(
    api, owner, theirs, new_session
):
    ours = new_session(user(f"Use {KEY}."))
    for project in ("default", "team"):
        Upload.objects.create(owner=owner, project_id=project, name=KEY, size=1, status="done")
    body = {"kind": "string", "string": KEY}
    found = api.ok("POST", "/purges/preview", body)
    assert ([s["id"] for s in found["sessions"]], found["places"]["uploads"]) == ([theirs.id], 1)
    assert api.ok("POST", "/purges", body)["session_count"] == 1
    assert (KEY in sent_text(theirs), KEY in sent_text(ours)) == (False, True)
    assert Upload.objects.get(name=KEY).project_id == "default"

    later = api.session(user(KEY), title=KEY)
    assert KEY not in json.dumps([api.ok("GET", later), api.ok("GET", f"{later}/history")])
    assert KEY in sent_text(new_session(user(KEY)))


def test_an_admins_purge_reaches_all_projects_and_is_listed_for_none(client, member, theirs):
    purge = run_purge(purge_string(KEY, None, OPERATOR))
    assert KEY not in sent_text(theirs)
    client.force_login(member)
    assert client.get(f"/purges/{purge.id}/").status_code == 404


@pytest.mark.parametrize(("server", "own", "expired"), [(0, 5, "team"), (5, 0, "default")])
def test_a_projects_retention_replaces_the_servers(settings, theirs, small, server, own, expired):
    settings.RETENTION_DAYS = server
    Project.objects.filter(name="team").update(retention_days=own)
    Session.objects.update(updated=timezone.now() - timedelta(days=9))
    assert [purge.project_id for purge in expire_sessions()] == [expired]
    assert Session.objects.get(purging=True).project_id == expired


def test_a_file_is_a_session_of_its_own_in_each_project_and_is_purged_in_one(owner, team):
    def upload(project):
        content = json.dumps([user("Find order 7731."), assistant("Found.")]).encode()
        queue_upload(owner, "chat.json", [content], Setup(), project)
        import_next_upload()
        return Session.objects.filter(project=project).first()

    run_purge(purge_sessions([upload("default").id], OPERATOR))
    assert (upload("team").budget, upload("default")) == (9_000, None)


def test_an_archive_is_copied_and_finds_no_session_or_parent_in_another_project(
    owner, member, team, small, tmp_path
):
    child = create_session(owner, parent=small, relation="subagent")
    with export_to_file(child.id, "archive") as file:
        (path := tmp_path / "a").write_bytes(file.read())
    importer = Importer(UserInProject(member, team), OPERATOR)
    (copy,) = import_sources(unpack_file(InputFile("a", "a"), path), importer)
    assert copy.session.id != child.id
    assert (copy.session.project, copy.session.parent) == (team, None)


def test_clearing_the_whole_log_tells_each_project_only_its_own_count(console, theirs, small):
    for session in (theirs, small):
        set_state(session.id, State.PINNED, OPERATOR, part_ids=[1])
    assert "2 runs" in words(console.post("/log/clear/", follow=True))
    assert [clearing.run_count for clearing in Clearing.objects.all()] == [1, 1]


def test_an_experiment_takes_one_projects_sessions(console, theirs, small):
    form = {"session": [theirs.id, small.id], "policy": "tracing"}
    assert "sessions of one project" in words(console.post("/lab/", form))


def test_a_policy_is_changed_only_by_an_operator_of_every_project_that_uses_it(
    owner, member, new_session
):
    restart, tracing = (Policy.objects.get(name=name) for name in ("restart", "tracing"))
    unused = Policy.objects.create(name="unused")
    assert [may_change_policy(member, p) for p in (restart, unused, tracing)] == [True, True, False]
    assert not may_change_policy(User.objects.create_user("vic", role="viewer"), unused)
    new_session(policy="restart")
    assert (may_change_policy(member, restart), may_change_policy(owner, restart)) == (False, True)


def test_a_member_of_one_project_adds_to_it_without_naming_it(client, member):
    client.force_login(member)
    client.post("/connect/", {"name": "bot", "role": "agent"})
    assert member.tokens.get().project_id == "team"


def test_a_user_in_no_project_is_told_whom_to_ask(client, small):
    client.force_login(User.objects.create_user("new"))
    assert "Ask an admin to add new" in words(client.get("/"))


def test_a_person_who_works_alone_does_not_meet_the_word(console, owner, collected, new_token):
    new_token()
    Session.objects.update(sent_cost=1)
    pages = ("", "search/?q=fix", "log/", "lab/", "import/", "connect/", "purges/")
    in_admin = ("admin/ctxgc/session/", "admin/ctxgc/user/", f"admin/ctxgc/user/{owner.id}/change/")
    for page in (*pages, *in_admin, f"sessions/{collected.id}/"):
        assert "project" not in words(console.get(f"/{page}")).lower(), page


def test_the_overview_filters_and_totals_cost_by_project_token_and_model(console, owner, team):
    bot = create_token(owner, "bot", "agent", project="team")[0]
    for by, model, cost, archived in ((owner, "a", 1, 0), (bot, "a", 2, 0), (bot, "b", 4, 1)):
        create_session(by, Setup(f"Cost {cost}", model=model), sent_cost=cost, archived=archived)

    def shown(query):
        page = console.get(f"/?{query}").context
        costs = {by: [(r.name, r.costs.paid) for r in rows] for by, rows, _ in page["cost_tables"]}
        return [line.session.title for line in page["lines"]], costs

    assert shown("")[1] == {
        "project": [("team", 6), ("default", 1)],
        "token": [("bot", 6), ("", 1)],
        "model": [("b", 4), ("a", 3)],
    }
    assert shown("project=team") == shown("token=bot")
    titles, costs = shown("project=team&model=a")
    assert (titles, costs["token"]) == (["Cost 2"], [("bot", 2)])


def test_with_several_projects_a_new_user_has_none_until_an_admin_adds_them(console, theirs):
    password = {"password1": "plum-ladder-41", "password2": "plum-ladder-41"}
    console.post("/admin/ctxgc/user/add/", {"username": "lee", "role": "", **password})
    lee = User.objects.get(username="lee")
    assert not lee.memberships.exists()
    form = {"project": "team", "user": lee.id, "role": "viewer"}
    console.post("/admin/ctxgc/membership/add/", form)
    assert "lee (viewer)" in words(console.get("/admin/ctxgc/project/team/change/"))
    console.post(f"/admin/ctxgc/user/{lee.id}/change/", {"username": "li", "is_active": "on"})
    assert User.objects.get(username="li").roles == {"team": "viewer"}


def test_only_a_project_with_nothing_in_it_is_deleted(console, theirs):
    create_project("spare")
    for name in ("default", "team", "spare"):
        console.post(f"/admin/ctxgc/project/{name}/delete/", {"post": "yes"})
    assert [project.name for project in Project.objects.all()] == ["default", "team"]
