"""Hashes of content: row ids, reuse keys and seeds."""

import json
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import Any

import xxhash

_canonical = json.JSONEncoder(sort_keys=True, default=str).encode


def key(*parts: Any) -> str:
    """128 bits of the parts' canonical JSON."""
    return xxhash.xxh3_128_hexdigest(_canonical(parts).encode())


def row_id(*parts: Any) -> str:
    return key(*parts)[:16]


def seed(*parts: Any) -> int:
    """31 bits, which every engine and server accepts."""
    return int(key(*parts)[:8], 16) >> 1


def spelling(topic: str) -> str:
    """The form in which two topics count as one."""
    return " ".join(unicodedata.normalize("NFKC", topic).casefold().replace("_", " ").split())


def file_digest(path: Path) -> str:
    status = path.stat()
    return _digest(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=1024)
def _digest(path: Path, *_unchanged_while: int) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()
