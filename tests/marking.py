"""An annotator that marks words."""

from dataclasses import replace

from overlap import Overlap


class Marking(Overlap):
    def annotate(self, sentences):
        for index, verdict in super().annotate(sentences):
            start = sentences[index].text.find("harbour")
            yield index, replace(verdict, marked=[(start, start + 7)] * (start > 0))
