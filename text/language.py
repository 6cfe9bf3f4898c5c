"""Keep text away from models that cannot read it."""

import re
from functools import cache, lru_cache
from typing import Any

from .words import CJK, word_set, words

_ENGLISH = word_set(
    "the of and is was to with that for by are were from his her he she it at has you your this"
)
_NOT_LATIN = re.compile(r"[^\W\d_\u0000-\u024f\u1e00-\u1eff]")
_SAMPLE_CHARACTERS = 4000
# A few Latin words may be a name or a title, in a text of any language.
_LEAST_WORDS = 5


@lru_cache(maxsize=256)
def language_of(text: str) -> str | None:
    """An ISO 639-1 code, or None where the text does not show its language."""
    middle = max(len(text) - _SAMPLE_CHARACTERS, 0) // 2
    sample = text[middle : middle + _SAMPLE_CHARACTERS]
    found = [word for word in words(sample) if word.isalpha()]
    # By script, since the identifier takes much Mandarin for Cantonese or Wu.
    if len(wide := re.findall(f"[{CJK}]", sample)) * 2 > len(found):
        kana, hangul = (
            sum(low <= own <= high for own in wide) for low, high in ("\u3040\u30ff", "\uac00\ud7af")
        )
        return "ko" if hangul * 3 > len(wide) else "ja" if kana * 5 > len(wide) else "zh"
    if sum(word.lower() in _ENGLISH for word in found) > 0.06 * len(found):
        return "en"
    lower = [word for word in found if not word[0].isupper()]
    other_script = len(_NOT_LATIN.findall(sample)) * 3 > sum(map(len, found))
    if len(lower) < _LEAST_WORDS and not other_script:
        return None
    language, confidence = _identifier().classify(sample)
    return language if other_script or confidence > 0.99 else None


def unreadable(sentence: str, reference: str, languages: list[str] | None) -> str | None:
    """Why an annotator for these languages cannot judge the sentence, if it cannot."""
    for name, text in (("reference", reference), ("sentence", sentence)):
        if languages and (language := language_of(text)) and language not in languages:
            return (
                f"the {name} is in the language {language!r}, and the annotator judges only "
                f"{', '.join(languages)}. Choose models that read it, and name it in annotate.languages."
            )
    return None


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
