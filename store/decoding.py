"""Users' bytes as text."""

from pathlib import Path

import pyarrow as pa
from bs4 import UnicodeDammit


def read_text(path: Path) -> str:
    """With its own line ends: by its byte-order mark, else as UTF-8, else as Windows-1252. It may be compressed."""
    with pa.input_stream(path) as stream:
        return UnicodeDammit(stream.read(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
