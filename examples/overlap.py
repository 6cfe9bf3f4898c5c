"""An annotator of your own. From this folder: --set annotate.annotator=overlap:Overlap"""

import re
from collections.abc import Iterator, Sequence

from factloom.annotators import Annotator, Sentence, Verdict


class Overlap(Annotator):
    """A sentence is supported if most of its longer words are in the reference."""

    def annotate(self, sentences: Sequence[Sentence]) -> Iterator[tuple[int, Verdict]]:
        tolerance = self.settings.options.get("tolerance", 0.4)
        for index, sentence in enumerate(sentences):
            words = re.findall(r"\w{4,}", sentence.text.lower())
            if not words:
                yield index, Verdict("no_fact")
                continue
            reference = sentence.reference.lower()
            missing = sum(word not in reference for word in words) / len(words)
            yield index, Verdict("supported" if missing <= tolerance else "unverifiable", missing)
