"""Whether a sentence declines to answer."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ...engines.memory import kept
from ...engines.reuse import reuse
from ...store.cache import Cache
from ...store.keys import file_digest
from ...text.language import language_of

ENCODERS = {
    "english": "sentence-transformers/all-MiniLM-L6-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}


def head_file(name: str) -> Path:
    return Path(__file__).parent / "data" / f"{name}.safetensors"


def declines_identity() -> list[str]:
    return [file_digest(head_file(name)) for name in ENCODERS]


def declines(cache: Cache, sentences: Sequence[str]) -> list[bool]:
    return [p > 0.5 for p in reuse(cache, declines_identity(), sentences, chances, "declines", "sentences")]


def chances(sentences: Sequence[str]) -> Iterator[tuple[int, float]]:
    from .decline_head import DeclineModel

    english = [language_of(own) == "en" or language_of(own) is None and own.isascii() for own in sentences]
    for name in ENCODERS:
        if places := [place for place, own in enumerate(english) if own == (name == "english")]:
            model = kept(DeclineModel, ENCODERS[name], head_file(name))
            yield from ((places[number], p) for number, p in model([sentences[place] for place in places]))
