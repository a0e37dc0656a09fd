"""Text, media and attachments of other formats, as OpenAI content blocks."""

from dataclasses import replace
from typing import Any

from ctxgc.errors import BadInput
from ctxgc.formats.blocks import block_text
from ctxgc.formats.jsontext import dumps, json_type_name
from ctxgc.formats.media import Media, read_media
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import as_list, as_object, get_str, get_text
from ctxgc.formats.values import Json

_TEXT_TYPES = ("text", "input_text", "output_text", "refusal")


def text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def attachment_blocks(name: str, text: str = "", kind: str = "file") -> list[Json]:
    """A text block with a file's text, or only its name: exports seldom include the file."""
    heading = f"{kind}: {name}" if name else kind
    return text_blocks(f"[{heading}]\n{text}" if text else f"[{heading}, not included]")


def media_blocks(media: Media) -> list[Json]:
    """A media block if a provider could open the media, and otherwise a text block."""
    if media.kind == "image" and (media.data or media.url.startswith(("http://", "https://"))):
        return [{"type": "image_url", "image_url": {"url": media.link}}]
    if media.text or (media.data and media.mime.startswith("text/")):
        return attachment_blocks(media.name, media.text or media.decoded().decode(errors="replace"))
    if media.data and media.kind == "audio":
        audio = {"data": media.data, "format": media.mime.partition("/")[2].replace("mpeg", "mp3")}
        return [{"type": "input_audio", "input_audio": audio}]
    if media.data and media.mime == "application/pdf":
        file = {"filename": media.name or "document.pdf", "file_data": media.link}
        return [{"type": "file", "file": file}]
    return attachment_blocks(
        media.name or media.url, kind="image" if media.kind == "image" else "file"
    )


def url_blocks(url: str, mime: str = "", name: str = "") -> list[Json]:
    """Blocks for a file that is given by URL, which may be a data URL."""
    media = read_media({"type": "file", "file": {"url": url, "mime_type": mime, "filename": name}})
    return media_blocks(media) if media else []


def convert_content(content: Any, draft: Draft) -> list[Json]:
    """Convert a string, or a list of the text and media blocks that most formats share."""
    if not isinstance(content, str | list | dict | None):
        raise BadInput(f"content must be text or a list, not {json_type_name(content)}")
    blocks: list[Json] = []
    for block in as_list(content):
        if (text := block_text(block)) is not None:
            blocks += text_blocks(text)
        elif media := read_media(as_object(block, "a content block")):
            blocks += media_blocks(replace(media, url=media.url or get_str(block, "url")))
        elif get_str(block, "type").strip().lower() in _TEXT_TYPES:
            blocks += text_blocks(get_text(block, "text") or get_text(block, "refusal"))
        else:
            draft.omit(Omission.UNKNOWN, f"{get_str(block, 'type') or 'untyped'} block")
    return blocks


def convert_tool_output(value: Any) -> str | list[Json]:
    """Convert a tool's output. Text and media stay as they are, and anything else becomes JSON."""
    if isinstance(value, str | None):
        return value or ""
    blocks: list[Json] = []
    for block in as_list(value):
        typed = isinstance(block, dict) and "type" in block
        if typed and (text := block_text(block)) is not None:
            blocks += text_blocks(text)
        elif typed and (media := read_media(block)) and media.link:
            blocks += media_blocks(media)
        else:
            return dumps(value)
    if all(block["type"] == "text" for block in blocks):
        return "\n".join(block["text"] for block in blocks) if value else dumps(value)
    return blocks


def function_tool(tool: Json, parameters: Any) -> Json:
    """An OpenAI function declaration."""
    function = {key: tool[key] for key in ("name", "description", "strict") if key in tool}
    schema = {"parameters": parameters} if parameters else {}
    return {"type": "function", "function": {**function, **schema}}
