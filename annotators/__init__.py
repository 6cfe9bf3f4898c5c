"""From a sentence and its reference to a verdict."""

from .base import Annotator, Sentence, Verdict

__all__ = ["Annotator", "Sentence", "Verdict"]
