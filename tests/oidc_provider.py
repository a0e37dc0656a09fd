"""An OpenID Connect provider on loopback. It signs with PyJWT, not with the library under test."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT_ID, CLIENT_SECRET = "console", "made-up-client-secret"
DISCOVERY = "/.well-known/openid-configuration"


def new_key():
    return rsa.generate_private_key(65537, 2048)


KEY = new_key()


class OidcProvider(ThreadingHTTPServer):
    """Signs in whoever `claims` describes. `answers` replaces the status and body for a path."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.claims = {"sub": "248289", "preferred_username": "robin"}
        self.signing = {"key": KEY, "algorithm": "RS256"}
        self.answers, self.codes = {}, {}
        self.configuration = {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "jwks_uri": f"{self.url}/keys",
            "id_token_signing_alg_values_supported": ["RS256", "HS256", "none"],
            "token_endpoint_auth_methods_supported": ["client_secret_basic"],
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.shutdown()
        self.server_close()

    def authorize(self, url):
        """Where the browser goes once the person has signed in here."""
        asked = dict(parse_qsl(urlsplit(url).query))
        assert (asked["client_id"], asked["response_type"]) == (CLIENT_ID, "code")
        assert asked["code_challenge_method"] == "S256"
        self.codes[code := secrets.token_hex(8)] = asked
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

    def token(self, form, authorization):
        client = f"{form.get('client_id')}:{form.get('client_secret')}"
        if "client_secret_basic" in self.configuration["token_endpoint_auth_methods_supported"]:
            client = base64.b64decode(authorization.removeprefix("Basic ")).decode()
        if client != f"{CLIENT_ID}:{CLIENT_SECRET}":
            return 401, {"error": "invalid_client", "error_description": f"{client} {form['code']}"}
        asked = self.codes.pop(form["code"], {})
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        proof = base64.urlsafe_b64encode(digest).decode().rstrip("="), form["redirect_uri"]
        if proof != (asked.get("code_challenge"), asked.get("redirect_uri")):
            return 400, {"error": "invalid_grant"}
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT_ID, "iat": now, "exp": now + 60}
        claims |= {"nonce": asked["nonce"], **self.claims}
        id_token = jwt.encode(claims, **self.signing, headers={"kid": "1"})
        return 200, {"access_token": "opaque", "token_type": "Bearer", "id_token": id_token}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == DISCOVERY:
            self.answer(200, self.server.configuration)
        elif self.path == "/keys":
            key = jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
            self.answer(200, {"keys": [key | {"kid": "1"}]})
        elif self.path.startswith("/authorize"):
            self.answer(200, f'<a href="{self.server.authorize(self.path)}">Allow</a>')
        else:
            self.answer(404, "")

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.answer(*self.server.token(form, self.headers.get("Authorization", "")))

    def answer(self, status, body):
        status, body = self.server.answers.get(self.path, (status, body))
        is_page = isinstance(body, str)
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if is_page else "application/json")
        self.end_headers()
        self.wfile.write((body if is_page else json.dumps(body)).encode())

    def log_message(self, *_):
        pass
