"""One sentence to fit on."""

import re

from factloom.annotators import Sentence
from factloom.annotators.grounded.fitting import Example


def made(source: str, text: str, reference: str, contradicts: bool | None = None, **about: str) -> Example:
    """The wrong words of `text` are in ⟦brackets⟧."""
    found = enumerate(re.finditer("⟦(.*?)⟧", text))
    marked = [(match.start() - 2 * n, match.end() - 2 * n - 2) for n, match in found]
    sentence = Sentence(re.sub("[⟦⟧]", "", text), reference, **about)
    return Example(source, sentence, bool(marked), marked, contradicts if marked else None)
