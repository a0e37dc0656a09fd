"""From a file's bytes to the JSON values in it, however it was saved."""

import codecs
import json
import re
from pathlib import Path
from typing import Any

from ctxgc.errors import BadInput

LARGEST_FILE = 512 * 2**20

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UTF8_SEQUENCE = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}")
# Files that were joined keep their byte-order marks, and old tools end a file with Ctrl-Z.
_BETWEEN_VALUES = re.compile(r"[\s\ufeff\x1a]*")


def read_file(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise BadInput(f"larger than the limit of {LARGEST_FILE // 2**20} MB")
        return decode(path.read_bytes())
    except OSError as error:
        raise BadInput((error.strerror or "can't be read").lower()) from None


def decode(data: bytes) -> str:
    encoding = next((name for bom, name in _BOMS if data.startswith(bom)), None)
    encoding = encoding or json.detect_encoding(data)
    try:
        return data.decode(encoding, "surrogatepass")
    except UnicodeDecodeError as error:
        if encoding == "utf-8" and not _UTF8_SEQUENCE.search(data):
            try:
                return data.decode("cp1252")  # as older Windows editors save it
            except UnicodeDecodeError:
                pass
        name = encoding.removesuffix("-sig").upper()
        raise BadInput(f"not valid {name} text", f"byte {error.start + 1}") from None


def json_values(text: str) -> list[tuple[int, Any]]:
    """Each top-level value with its line: one for a JSON file, many for JSON Lines."""
    decoder = json.JSONDecoder(strict=False)
    values: list[tuple[int, Any]] = []
    start, end, line = 0, 0, 1
    while True:
        gap = _BETWEEN_VALUES.match(text, end)
        position = gap.end() if gap else end
        if position == len(text):
            break
        line, start = line + text.count("\n", start, position), position
        try:
            value, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise BadInput(_cause(error), f"line {error.lineno}, column {error.colno}") from None
        except RecursionError:
            raise BadInput("nested too deeply", f"line {line}") from None
        except ValueError:
            raise BadInput("holds a number with too many digits", f"line {line}") from None
        values.append((line, value))
    if not values:
        raise BadInput("the file is empty")
    return values


def _cause(error: json.JSONDecodeError) -> str:
    if not error.doc[error.pos :].strip() or error.msg.startswith("Unterminated"):
        return "the JSON is cut off"
    return f"not valid JSON ({error.msg.removesuffix(' at').lower()})"
