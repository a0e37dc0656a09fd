"""Read image, document and audio blocks in any provider's shape, and estimate their tokens."""

import base64
import io
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import imagesize

from ctxgc.engine.tokens import TokenMeter
from ctxgc.formats.values import Json

# A PDF page goes to the model as its text and as an image; providers quote 1,500 to 3,000.
PAGE_TOKENS = 2_500
BYTES_PER_PAGE = 50_000  # assumed, when the pages can't be counted
ASSUMED_DOCUMENT_PAGES = 4
ASSUMED_IMAGE_SIZE = (2048, 1024)
AUDIO_BYTES_PER_TOKEN = 500  # 128 kbit/s at 32 tokens a second

ImageTokens = Callable[[float, float, bool], int]  # from width, height and low detail

_KINDS = {
    "image": "image",
    "image_url": "image",
    "input_image": "image",
    "document": "document",
    "file": "document",
    "input_file": "document",
    "audio": "audio",
    "input_audio": "audio",
}


@dataclass(frozen=True, slots=True)
class Media:
    kind: str  # image, document or audio
    mime: str = ""
    data: str = ""  # base64
    url: str = ""
    text: str = ""  # a document that is given as plain text
    name: str = ""
    low_detail: bool = False

    @property
    def link(self) -> str:
        return f"data:{self.mime};base64,{self.data}" if self.data else self.url

    def decoded(self) -> bytes:
        try:
            return base64.b64decode(self.data + "==")
        except ValueError:
            return b""


def read_media(block: Json) -> Media | None:
    """Parse an OpenAI, Anthropic, Gemini or MCP media block. Returns None for any other block."""
    type = str(block.get("type"))
    inline = block.get("inline_data") or block.get("inlineData")
    if type not in _KINDS and not isinstance(inline, dict):
        return None
    inner = inline or block.get("source") or block.get(type) or block.get("image_url")
    fields: Json = {**block, **(inner if isinstance(inner, dict) else {"url": inner})}

    def first_text(*keys: str) -> str:
        return next((fields[k] for k in keys if fields.get(k) and isinstance(fields[k], str)), "")

    mime = first_text("media_type", "mime_type", "mimeType", "mediaType")
    data = first_text("data", "file_data", "base64")
    url = first_text("url", "file_url")
    name = first_text("filename", "title")
    if fields.get("type") in ("text", "content"):
        text = data or _joined_text(fields.get("content"))
        return Media("document", "text/plain", text=text, name=name)
    if (data or url).startswith("data:"):
        head, _, data = (data or url).partition(",")
        mime, url = head[5:].partition(";")[0], ""
    by_mime = next((kind for kind in ("image", "audio") if mime.startswith(kind)), None)
    kind = by_mime or _KINDS.get(type, "document")
    if kind == "audio" and not mime:
        mime = f"audio/{first_text('format') or 'wav'}"
    return Media(kind, mime, data, url, name=name, low_detail=fields.get("detail") == "low")


def describe_and_count(media: Media, image_tokens: ImageTokens) -> tuple[str, int]:
    """A description, and an estimate of the tokens by the provider's published rules."""
    detail, content = "", media.decoded()
    if media.kind == "image":
        size = _image_size(content)
        detail = "{}×{}".format(*size) if size else ""
        tokens = image_tokens(*(size or ASSUMED_IMAGE_SIZE), media.low_detail)
    elif media.kind == "audio":
        tokens = max(100, len(content) // AUDIO_BYTES_PER_TOKEN)
    elif media.text or media.mime.startswith("text/"):
        tokens = TokenMeter().count(media.text or content.decode(errors="replace"))
    else:
        pages = _count_pdf_pages(content)
        detail = f"{pages} page{'s' * (pages > 1)}" if pages else ""
        guess = math.ceil(len(content) / BYTES_PER_PAGE) or ASSUMED_DOCUMENT_PAGES
        tokens = (pages or guess) * PAGE_TOKENS
    details = (media.name[:100], media.mime[:40], detail, media.url[:200])
    return f"[{media.kind}: {', '.join(filter(None, details)) or 'not included'}]", tokens


def anthropic_image_tokens(width: float, height: float, low_detail: bool) -> int:
    """Anthropic's image cost from Opus 4.7 on. Earlier models cap it at about 1,600 tokens."""
    scale = min(1.0, 2576 / max(width, height))
    return min(4_784, math.ceil(width * scale / 28) * math.ceil(height * scale / 28))


def openai_image_tokens(width: float, height: float, low_detail: bool) -> int:
    """OpenAI's image cost."""
    if low_detail:
        return 85
    scale = min(1.0, 2048 / max(width, height), 768 / min(width, height))
    return 85 + 170 * math.ceil(width * scale / 512) * math.ceil(height * scale / 512)


def _image_size(content: bytes) -> tuple[int, int] | None:
    try:
        width, height = imagesize.get(io.BytesIO(content))
    except Exception:  # a damaged image is still a message to keep
        return None
    return (int(width), int(height)) if width >= 1 and height >= 1 else None


def _count_pdf_pages(content: bytes) -> int:
    if not content.startswith(b"%PDF"):
        return 0
    import pypdf  # slow to import, and seldom needed

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        return len(pypdf.PdfReader(io.BytesIO(content)).pages)
    except Exception:  # a damaged PDF is still a message to keep
        return 0


def _joined_text(content: Any) -> str:
    if not isinstance(content, list):
        return str(content or "")
    return "\n".join(str(block.get("text", "")) for block in content if isinstance(block, dict))
