"""Pairs and lists as tokens: one example for each prompt, holding each distinct response once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, permutations
from os.path import commonprefix
from typing import Literal

import numpy as np

from ..annotators.scoring import DECLINE
from ..engines.chat import ChatFormat
from ..schemas.tables import BAD, GOOD, Message, Row
from ..schemas.training import LISTWISE, Train
from ..text.sentences import Span

# The three sums of token log-probabilities that every objective is built from.
AS_CHOSEN, AS_REJECTED, END = range(3)
# A `worded` example has no rejected side, so that sum holds the words around its answer.
WORDING = AS_REJECTED

type Drop = Callable[[str, str, str], None]


@dataclass
class Response:
    tokens: np.ndarray
    counted: np.ndarray
    """[tokens, 3]: whether each token is in each of the three sums."""
    score: float
    ended: bool
    is_known_right: bool = False
    """It gives the known answer, or declines where that is known to be right."""
    is_second_best: bool = False
    """It declines, where a true answer would have been better."""


@dataclass
class Example:
    prompt: list[int]
    responses: list[Response] = field(default_factory=list)
    pairs: list[tuple[int, int, float]] = field(default_factory=list)
    """Chosen, rejected and the soft label."""
    kind: Literal["pairs", "bare", "worded", "drilled"] = "pairs"
    """Without pairs, the first response is the best. After it comes any needless decline, or the drills."""
    drilled: Example | None = None

    @property
    def size(self) -> int:
        return len(self.prompt) + sum(len(response.tokens) for response in self.responses)


def largest(examples: Iterable[Example]) -> int:
    return max(max(own.size, (own.drilled or own).size) for own in examples)


def build_examples(rows: Iterable[Row], chat: ChatFormat, settings: Train, drop: Drop) -> list[Example]:
    """`rows` are those of `pairs` or of `lists`, as the objective needs."""
    builder = _Builder(chat, settings, drop)
    built = builder.from_pairs(rows) if settings.table == "pairs" else builder.from_lists(rows)
    examples = [_trimmed(example, settings) for example in built if example.pairs]
    responses = [response for example in examples for response in example.responses]
    low, high = min((r.score for r in responses), default=0), max((r.score for r in responses), default=1)
    if low < 0 or high > 1:  # Gains and BCE take labels in [0, 1].
        for response in responses:
            response.score = (response.score - low) / (high - low)
    return examples


def bare_example(
    chat: ChatFormat, settings: Train, prompt: list[Message], texts: Sequence[str], drills: Sequence[Row]
) -> Example | None:
    """`texts` are the best response and any needless decline. None if they do not fit."""

    def response(lead: list[int], text: str) -> Response:
        tokens = [*lead, *chat.turn_tokens(text)[0], chat.end_token]
        counted = np.zeros((len(tokens), 3), dtype=bool)
        counted[len(lead) :, AS_CHOSEN] = True
        return Response(np.array(tokens, dtype=np.int32), counted, 1.0, True, is_known_right=True)

    def fitting(start: list[int], responses: list[Response]) -> list[Response]:
        return [
            own for own in responses if len(start) + len(own.tokens) <= min(settings.max_length, chat.context)
        ]

    prompts = [chat.encode(chat.render(own)) for own in (prompt, *(row["prompt"] for row in drills))]
    example = Example(prompts[0], [response([], text) for text in texts], kind="bare")
    if len(fitting(example.prompt, example.responses)) < len(texts):
        return None
    shared = list(commonprefix(prompts))
    if drills and shared:
        answers = (texts[0], *(row["response"] for row in drills))
        responses = [response(own[len(shared) :], text) for own, text in zip(prompts, answers, strict=True)]
        example.drilled = Example(shared, fitting(shared, responses), kind="drilled")
    return example


def worded(example: Example, chat: ChatFormat, best: str, answer: Span, is_own: bool) -> Example:
    """The bare example of `best`, with its answer counted apart from the rest, which counts only if `is_own`."""
    (start, end), (first, *others) = answer, example.responses
    inside = np.array([*(a < end and b > start for a, b in chat.turn_tokens(best)[1]), not is_own])
    counted = np.zeros_like(first.counted)
    counted[:, AS_CHOSEN], counted[:, WORDING] = inside, ~inside & is_own
    return Example(example.prompt, [replace(first, counted=counted), *others], kind="worded")


@dataclass
class _Builder:
    chat: ChatFormat
    settings: Train
    drop: Drop

    def from_pairs(self, rows: Iterable[Row]) -> Iterator[Example]:
        for (_, prompt), pairs in groupby(rows, lambda row: (row["question_id"], row["prompt"])):
            example = Example(self.chat.encode(self.chat.render(prompt)))
            places: dict[str, int | None] = {}
            for pair in pairs:
                for side in ("chosen", "rejected"):
                    if pair[f"{side}_id"] not in places:
                        details = (pair[f"{side}_{name}"] for name in ("id", "spans", "score", "ended"))
                        places[pair[f"{side}_id"]] = self._add(example, pair[side][0]["content"], *details)
                chosen, rejected = places[pair["chosen_id"]], places[pair["rejected_id"]]
                if chosen is not None and rejected is not None:
                    example.pairs.append((chosen, rejected, pair["preference"]))
            yield example

    def from_lists(self, rows: Iterable[Row]) -> Iterator[Example]:
        for row in rows:
            example = Example(self.chat.encode(self.chat.render(row["prompt"])))
            columns = (row[name] for name in ("responses", "response_ids", "spans", "scores", "ended"))
            for details in zip(*columns, strict=True):
                self._add(example, *details)
            scores = [response.score for response in example.responses]
            example.pairs = [
                (i, j, 1.0) for i, j in permutations(range(len(scores)), 2) if scores[i] > scores[j]
            ]
            yield example

    def _add(
        self, example: Example, text: str, response_id: str, spans: list[Row], score: float, ended: bool
    ) -> int | None:
        tokens, offsets = self.chat.turn_tokens(text)
        length = len(example.prompt) + len(tokens) + ended
        limit = min(self.settings.max_length, self.chat.context)
        if not text.strip() or length > limit:
            reason = "too_long_to_train" if text.strip() else "empty_response"
            self.drop(response_id, reason, f"{length} tokens with its prompt; the limit is {limit}")
            return None
        counted = np.zeros((len(tokens) + ended, 3), dtype=bool)
        if self.settings.masked and spans:
            good = (*GOOD, "no_fact", "repeated") if self.settings.count_no_fact else GOOD
            by_token = token_labels(offsets, spans)
            counted[: len(tokens), AS_CHOSEN] = [label in good for label in by_token]
            counted[: len(tokens), AS_REJECTED] = [label in BAD for label in by_token]
        else:
            counted[: len(tokens), [AS_CHOSEN, AS_REJECTED]] = True
        counted[len(tokens) :, END] = True
        ids = np.array(tokens + [self.chat.end_token] * ended, dtype=np.int32)
        labels = {span["label"] for span in spans}
        right = score > DECLINE and not labels.isdisjoint(("answer", "decline"))
        second = score <= DECLINE and "decline" in labels
        example.responses.append(Response(ids, counted, score, ended, right, second))
        return len(example.responses) - 1


def token_labels(offsets: list[tuple[int, int]], spans: list[Row]) -> list[str | None]:
    """Each token takes the label of the first span that it overlaps."""
    labels: list[str | None] = []
    at = 0
    for start, end in offsets:
        while at < len(spans) and spans[at]["end"] <= start:
            at += 1
        labels.append(
            spans[at]["label"] if at < len(spans) and spans[at]["start"] < max(end, start + 1) else None
        )
    return labels


def _trimmed(example: Example, settings: Train) -> Example:
    """Leave out what no loss term reads: unused sums, and the tokens after the last that counts."""
    if settings.loss in LISTWISE:
        return example
    chosen, rejected, _ = zip(*example.pairs, strict=True)
    for place, response in enumerate(example.responses):
        response.counted[:, AS_CHOSEN] &= place in chosen or settings.table == "lists"
        response.counted[:, AS_REJECTED] &= place in rejected or settings.table == "lists"
        rivals = [i + j - place for i, j, _ in example.pairs if place in (i, j)]
        taught = place in chosen and (
            settings.loss in ("sft", "cpo") or settings.added_sft or settings.sft_epochs
        )
        if not (taught or settings.end_token == "always" or any(example.responses[r].ended for r in rivals)):
            response.counted[:, END] = False
        length = int(np.flatnonzero(response.counted.any(axis=1)).max(initial=0)) + 1
        response.tokens, response.counted = response.tokens[:length], response.counted[:length]
    return example
