import base64
import io
import random
import struct

import pypdf
import pytest

from ctxgc.engine.values import Dialect
from tests.build import add, assistant, body, call, part, result, sent, user
from tests.providers import check_anthropic, check_openai


def png(width, height):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)
    return base64.b64encode(header + random.Random(0).randbytes(400_000)).decode()


DATA = png(1024, 1024)
URL = f"data:image/png;base64,{DATA}"
ANTHROPIC_IMAGE = {
    "type": "image",
    "source": {"type": "base64", "media_type": "image/png", "data": DATA},
}
SHAPES = {
    "openai": {"type": "image_url", "image_url": {"url": URL}},
    "bare url": {"type": "image_url", "image_url": URL},
    "responses": {"type": "input_image", "image_url": URL},
    "anthropic": ANTHROPIC_IMAGE,
    "mcp": {"type": "image", "data": DATA, "mimeType": "image/png"},
    "gemini": {"inline_data": {"mime_type": "image/png", "data": DATA}},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_an_image_costs_its_pixels_and_goes_to_either_provider(new_session, shape):
    session = new_session(user([SHAPES[shape]]))
    assert part(session, 1).body_tokens == 765
    assert part(session, 1).text == "[image: image/png, 1024×1024]"
    assert sent(session) == [user([SHAPES["openai"]])]
    assert sent(session, Dialect.ANTHROPIC) == [user([ANTHROPIC_IMAGE])]


@pytest.mark.parametrize("shape", SHAPES)
def test_an_image_in_a_result_is_media_too(new_session, shape):
    shot = result("a", [{"type": "text", "text": "The page."}, SHAPES[shape]])
    session = new_session(user("Look."), assistant(None, call("a")), shot)
    assert session.history_tokens < 900
    assert part(session, 3).text == "The page."
    check_openai(body(session))
    check_anthropic(body(session, Dialect.ANTHROPIC))
    assert sent(session)[-1]["content"][-1] == SHAPES["openai"]
    assert sent(session, Dialect.ANTHROPIC)[-1]["content"][0]["content"][-1] == ANTHROPIC_IMAGE


@pytest.mark.parametrize(("size", "tokens"), [((1024, 1024), 1369), ((4000, 3000), 4784)])
def test_anthropic_charges_for_an_images_area(new_session, size, tokens):
    session, source = new_session(), {**ANTHROPIC_IMAGE["source"], "data": png(*size)}
    add(session, user([{"type": "image", "source": source}]), dialect=Dialect.ANTHROPIC)
    assert part(session, 1).body_tokens == tokens


def test_a_pdf_costs_its_pages(new_session):
    writer, file = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(3):
        writer.add_blank_page(100, 100)
    writer.write(file)
    data = "data:application/pdf;base64," + base64.b64encode(file.getvalue()).decode()
    session = new_session(
        user([{"type": "file", "file": {"filename": "a.pdf", "file_data": data}}])
    )
    assert part(session, 1).text == "[document: a.pdf, application/pdf, 3 pages]"
    assert part(session, 1).body_tokens == 7500
    assert sent(session, Dialect.ANTHROPIC)[0]["content"][0]["type"] == "document"


def test_a_damaged_image_is_kept_at_a_safe_estimate(new_session):
    block = {"type": "image_url", "image_url": {"url": "data:image/png;base64,@@é"}}
    assert part(new_session(user([block])), 1).body_tokens == 1105
