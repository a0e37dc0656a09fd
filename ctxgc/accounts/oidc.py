"""Asks an OpenID Connect provider who a person is. Authlib does the protocol and its checks.

Authlib is slow to import, so import this module only where it is used.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import (
    FrameworkIntegration,
    InvalidIDTokenError,
    MismatchingIssuerError,
    OAuth2Mixin,
    OpenIDMixin,
)
from authlib.integrations.httpx_client import OAuth2Client
from django.conf import settings
from joserfc.errors import JoseError

from ctxgc.engine.keep.secrets import REDACTED
from ctxgc.engine.plain_text import shorten
from ctxgc.errors import SignInFailed

TIMEOUT_SECONDS = 10
MAX_SUBJECT_CHARS = 255  # by the standard


class _Client(OAuth2Mixin[httpx2.Response], OpenIDMixin):
    """Authlib's client for Django would need `requests`. This is the same on httpx2."""

    client_cls = OAuth2Client


def discover() -> _Client:
    """Read the provider's configuration.

    Nothing is cached: sign-ins are rare, a withdrawn key stops working at once, and nobody is
    sent to a provider that is down.
    """
    client = _Client(
        FrameworkIntegration("oidc"),
        client_id=settings.OIDC_CLIENT_ID,
        client_secret=settings.OIDC_CLIENT_SECRET,
        server_metadata_url=f"{settings.OIDC_ISSUER.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": "openid profile email",
            "code_challenge_method": "S256",
            "timeout": TIMEOUT_SECONDS,
        },
    )
    with _explaining_failures("its configuration"):
        metadata = client.load_server_metadata()
        schemes = ("https", urlsplit(settings.OIDC_ISSUER).scheme)
        for name in ("authorization_endpoint", "token_endpoint", "jwks_uri"):
            if httpx2.URL(metadata.get(name, "")).scheme not in schemes:
                raise SignInFailed(f"the provider's configuration has no {name} with HTTPS")
        methods = metadata.get("token_endpoint_auth_methods_supported") or ()
        if "client_secret_post" in methods and "client_secret_basic" not in methods:
            client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
    return client


def begin(redirect_uri: str) -> tuple[str, dict[str, str]]:
    """The URL to send the browser to, and the state, nonce and verifier that `finish` needs."""
    pending = discover().create_authorization_url(redirect_uri)
    return pending.pop("url"), pending


def finish(
    redirect_uri: str, pending: Mapping[str, str], answer: Mapping[str, Any]
) -> Mapping[str, Any]:
    """The claims of a checked ID token. The caller has matched the answer's state to `pending`."""
    if error := answer.get("error"):
        raise SignInFailed(
            f"the provider refused: {_quote(error, answer.get('error_description'))}"
        )
    if not (code := answer.get("code")):
        raise SignInFailed("the provider sent no code")
    client = discover()
    with _explaining_failures("a token", code):
        token = client.fetch_access_token(
            redirect_uri, code=code, code_verifier=pending["code_verifier"]
        )
    with _explaining_failures("its signing keys", code):
        claims = client.parse_id_token(token, pending["nonce"])
    if not claims:
        raise SignInFailed("the provider sent no ID token")
    subject = claims["sub"]
    if not (isinstance(subject, str) and subject.isprintable()) or not (
        0 < len(subject) <= MAX_SUBJECT_CHARS
    ):
        raise SignInFailed("the provider's ID token has no usable subject")
    return claims


@contextmanager
def _explaining_failures(wanted: str, code: str = "") -> Iterator[None]:
    try:
        yield
    except httpx2.HTTPStatusError as error:
        cause = f"the provider answered {error.response.status_code} when asked for {wanted}"
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = f"the provider can't be reached: {_quote(str(error) or type(error).__name__)}"
    except MismatchingIssuerError:
        cause = "the provider's configuration names another issuer than CTXGC_OIDC_ISSUER"
    except InvalidIDTokenError as error:
        cause = f"the provider's ID token is not valid: {_quote(error.error, error.description)}"
    except AuthlibBaseError as error:
        cause = f"the provider refused: {_quote(error.error, error.description, code=code)}"
    except (JoseError, ValueError, TypeError, KeyError, AttributeError):  # JSON of another shape
        cause = f"the provider's answer could not be read when it was asked for {wanted}"
    else:
        return
    raise SignInFailed(cause)


def _quote(error: object, description: object = None, *, code: str = "") -> str:
    """The provider's words as one short line, without the secrets that it may have echoed."""
    text = f"{error} ({description})" if description else str(error)
    for secret in filter(None, (settings.OIDC_CLIENT_SECRET, code)):
        text = text.replace(secret, REDACTED)
    return shorten("".join(char if char.isprintable() else " " for char in text), 300)
