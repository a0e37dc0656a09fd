import json

import httpx2
import pytest

from ctxgc.ops.doctor.setup import check_security
from tests.security.world import CSRF

BEHIND = {"CTXGC_TLS_PROXY": "127.0.0.1", "CTXGC_ALLOWED_HOSTS": "ctxgc.test"}
FORWARDED = {"Host": "ctxgc.test", "X-Forwarded-Proto": "https", "X-Forwarded-For": "192.0.2.1"}

pytestmark = pytest.mark.sqlite  # none of this depends on the database


def test_behind_tls_django_and_the_doctor_find_nothing_to_warn_of(install):
    installation = install(**BEHIND)
    assert "no issues (0 silenced)" in installation.run("check", "--deploy")
    findings = json.loads(installation.attempt("doctor", "--quick", "--json").stdout)["findings"]
    said = [(f["level"], f["text"]) for f in findings if f["check"] == "security"]
    assert said == [("ok", "behind TLS at 127.0.0.1/32; 60,000 requests a minute for each token")]
    assert "CTXGC_TLS_PROXY" not in str(findings)


def test_behind_tls_pages_need_it_and_only_the_proxy_says_who_is_calling(install):
    server = install(**BEHIND).serve()
    with httpx2.Client(base_url=server.url, timeout=60) as http:
        assert server.link.startswith("https://ctxgc.test/login/")
        signed_in = http.get(server.link.removeprefix("https://ctxgc.test"), headers=FORWARDED)
        assert [cookie.secure for cookie in signed_in.cookies.jar] == [True] * 3
        assert signed_in.headers["Strict-Transport-Security"].startswith("max-age=15552000")

        form = {"Cookie": f"ctxgc_csrf={CSRF}", "X-CSRFToken": CSRF, "Origin": "https://ctxgc.test"}
        assert http.post("/logout/", headers=FORWARDED | form).status_code == 302

        plain = http.get("/log/", headers=FORWARDED | {"X-Forwarded-Proto": "http"})
        assert (plain.status_code, plain.headers["Location"]) == (301, "https://ctxgc.test/log/")
        assert http.get("/healthz").status_code in (200, 503)
        assert http.get("/api/v1/log").status_code == 401
        assert "X-Forwarded-Proto" in http.get("/", headers={"X-Forwarded-For": "192.0.2.1"}).text

        def guess(forwarded):
            return http.get("/login/x/", headers=FORWARDED | {"X-Forwarded-For": forwarded})

        # The proxy adds the address that it sees to whatever the client has made up.
        assert [guess(f"192.0.2.{n}, 198.51.100.7").status_code for n in range(21)][-1] == 429
        assert guess("198.51.100.8").status_code == 410


def test_a_proxy_that_is_not_listed_is_named(server):
    response = httpx2.get(f"{server}/login/", headers={"X-Forwarded-Proto": "https"})
    assert response.status_code == 400
    assert "at 127.0.0.1, which is not in CTXGC_TLS_PROXY" in response.text


@pytest.mark.parametrize(
    ("hosts", "proxy", "warning"),
    [
        (["ctxgc.test"], [], "ctxgc.test is served without TLS"),
        (["*"], [], "answers to any name"),
        ([], ["127.0.0.1/32"], "only to localhost"),
    ],
)
def test_the_doctor_warns_of_how_the_server_is_reached(settings, hosts, proxy, warning):
    settings.NAMED_HOSTS, settings.TLS_PROXY = hosts, proxy
    assert warning in next(check_security()).text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CTXGC_TLS_PROXY", "yes"),
        ("CTXGC_TLS_PROXY", "0.0.0.0/0"),
        ("CTXGC_ALLOWED_HOSTS", "https://ctxgc.test"),
        ("CTXGC_RATE_LIMIT", "0.5"),
    ],
)
def test_a_setting_that_cannot_be_meant_stops_the_start(install, name, value):
    done = install().attempt("check", **{name: value})
    assert (done.returncode, done.stderr.count("\n"), name in done.stderr) == (1, 1, True)
