import gzip
import json
import zlib

import pytest

from ctxgc.models import Session
from ctxgc.proxy.compression import zstd
from tests.build import user
from tests.proxy.conftest import PATHS

pytestmark = pytest.mark.sqlite  # they are about the wire, which no database changes

ENCODERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}
BODY = {"model": "m", "messages": [user("Hi.")]}


@pytest.fixture
def post(http):
    return lambda content, encoding: http.post(
        PATHS["openai"], content=content, headers={"Content-Encoding": encoding}
    )


@pytest.mark.parametrize(("encoding", "compress"), ENCODERS.items())
def test_a_compressed_request_is_read_unless_it_is_damaged_or_too_large(
    post, upstream, settings, encoding, compress
):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 2**20
    content = compress(json.dumps(BODY).encode())
    assert post(content, encoding).status_code == 200
    assert Session.objects.get().title == "Hi."
    assert "Content-Encoding" not in upstream.headers[0]
    for damaged in (content[:-6], b"plain"):
        assert f"not valid {encoding}" in post(damaged, encoding).text
    assert post(compress(b" " * (2**20 + 1)), encoding).status_code == 413
    assert upstream.requests == [BODY]


def test_an_unknown_encoding_is_refused_with_the_known_ones(post):
    response = post(b"", "br")
    assert (response.status_code, "gzip, deflate, zstd" in response.text) == (400, True)
