from django.db import transaction

from ctxgc.models import Token
from ctxgc.sessions.resending.identity import lock_owner


def test_a_payload_is_read_while_a_writer_holds_the_token(http, token):
    http.headers["Authorization"] = f"Bearer {token}"
    path = f"/api/v1/sessions/{http.post('/api/v1/sessions', json={}).json()['id']}/context"
    Token.objects.update(last_used=None)
    with transaction.atomic():
        lock_owner(Token.objects.get())
        assert http.get(path, timeout=20).status_code == 200
    assert Token.objects.get().last_used is None
    http.get(path)
    assert Token.objects.get().last_used
