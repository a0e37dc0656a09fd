import json

import pytest


class Api:
    def __init__(self, client, secret):
        self.client, self.secret = client, secret

    def __call__(self, method, path, body=None, **headers):
        data = "" if body is None else body if isinstance(body, str) else json.dumps(body)
        url = path if path.startswith("http") else f"/api/v1{path}"
        headers = {"Authorization": f"Bearer {self.secret}", **headers}
        return self.client.generic(method, url, data, "application/json", headers=headers)

    def ok(self, *args, **headers):
        response = self(*args, **headers)
        assert response.status_code == 200, response.text
        return response.json()

    def session(self, *messages, **settings):
        path = f"/sessions/{self.ok('POST', '/sessions', settings)['id']}"
        if messages:
            self.ok("POST", f"{path}/messages", {"messages": messages})
        return path


@pytest.fixture
def api_as(client, new_token):
    return lambda role: Api(client, new_token(role))


@pytest.fixture
def api(api_as):
    return api_as("agent")
