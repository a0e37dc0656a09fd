import pytest


@pytest.mark.parametrize(
    ("proxy", "hosts", "address"),
    [
        (
            ["127.0.0.1/32"],
            [".example.com", "ctxgc.example.com", "web"],
            "https://ctxgc.example.com",
        ),
        (["127.0.0.1/32"], ["*"], "http://127.0.0.1:8000"),
        ([], ["web"], "http://127.0.0.1:8000"),
    ],
)
def test_behind_tls_a_link_names_the_public_host(ctxgc, settings, tmp_path, proxy, hosts, address):
    settings.TLS_PROXY, settings.NAMED_HOSTS, settings.DATA_FOLDER = proxy, hosts, tmp_path
    assert ctxgc("login-link").out.startswith(f"{address}/login/")
