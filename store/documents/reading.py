"""A file of any kind that we read, as a title and Markdown."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from ...schemas.errors import InputError
from ..decoding import read_text
from ..listing import DOCUMENT_ENDINGS, ending

VERSION = 1
_MOST_BYTES = 200_000_000
_FRONT_MATTER = re.compile(r"\A---\n(?:(?:.*\n)*?title: *(.+)\n)?(?:.*\n)*?---\n")
_UNDERLINED = re.compile(r"(?m)^(?P<text>\w.{0,80})\n(?P<line>={3,}|-{3,})$")
_NOT_TEXT = re.compile(r"(?s)<!--.*?-->|<(script|style|nav)\b.*?</\1>|!\[[^\]\n]*\]\([^)\n]*\)")
_LINK = re.compile(r"\[([^\[\]\n]*)\]\([^()\s]*\)")


class Document(NamedTuple):
    title: str
    text: str


class Unreadable(InputError):
    def __init__(self, file: Path, reason: str, detail: object) -> None:
        super().__init__(f"Cannot read {file}: {detail}.")
        self.reason, self.detail = reason, str(detail)[:200]


def read_document(file: Path) -> Document:
    if ending(file) not in DOCUMENT_ENDINGS:
        raise Unreadable(file, "not_a_document", f"its name does not end in {', '.join(DOCUMENT_ENDINGS)}")
    try:
        if file.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it has over {_MOST_BYTES:,} bytes")
        title, text = _read(file)
    except Exception as error:  # The readers' errors share no base class.
        raise Unreadable(file, "unreadable_file", str(error) or type(error).__name__) from None
    if not any(map(str.isalnum, text)):
        raise Unreadable(file, "no_text", "it has no text; a scan needs OCR first")
    lines = unicodedata.normalize("NFC", text).replace("\xa0", " ").splitlines()
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, lines))).strip()
    heading = re.match(r"# (.+)", text)
    title = heading[1] if heading else title or re.sub(r"[_-]+", " ", file.name.partition(".")[0])
    return Document(" ".join(title.split()), text)


def _read(file: Path) -> tuple[str, str]:
    match ending(file):
        case ".pdf":
            from .pdf import read_pdf

            return "", read_pdf(file)
        case ".docx":
            from .html import read_docx

            return read_docx(file)
        case ".html" | ".htm":
            from .html import read_html

            return read_html(read_text(file))
    text = re.sub(r"\r\n?", "\n", read_text(file))
    front = _FRONT_MATTER.match(text[:4000])
    text = _LINK.sub(r"\1", _NOT_TEXT.sub("", text[front.end() if front else 0 :]))
    text = _UNDERLINED.sub(lambda own: f"{'#' if own['line'][0] == '=' else '##'} {own['text']}", text)
    return (front and front[1] or "").strip("\"' "), text
