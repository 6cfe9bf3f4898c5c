"""A file of inputs → `rationales`: an answer, then its rationale, by dual-reward decoding."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...engines.base import Failure, Request
from ...engines.checkpoint import find_checkpoint
from ...engines.reuse import reuse
from ...engines.search.engine import SearchEngine
from ...reports.rationales import summarise
from ...schemas.config import Config
from ...schemas.errors import InputError
from ...schemas.inputs import prompt_for
from ...schemas.sections import Engine
from ...schemas.tables import Message
from ...store.cache import Cache
from ...store.files import read_json, write_json
from ...store.keys import row_id, seed
from ...store.run import Entry, Run
from ...store.sources import column_name, read_source
from ...text.insertion import insertions
from ...text.words import terms
from ..base import require_most

VERSION = 1
_COLUMN = re.compile(r"\{([\w ]+)\}")
_HINT = "{}\nA classifier says that the answer is: {}"
_ANSWER_TOKENS = 32


@dataclass
class Input:
    id: str
    cells: dict[str, str]
    label: str | None
    inserted: str | None = None
    predicted: str | None = None
    answer: Any = None
    """Text, or a Failure."""
    rationale: Any = None
    changed: bool | None = None
    """For a copy: whether the inserted word changed the answer."""


def read_inputs(source: str, config: Config) -> list[Input]:
    """Each distinct row, followed by its copies with a word inserted in the prompt's last column."""
    own = config.explain
    shown = list(dict.fromkeys(map(column_name, _COLUMN.findall(own.prompt))))
    columns = list(dict.fromkeys([*shown, *map(column_name, own.classifier_columns)]))
    if not shown or own.classifier and not own.classifier_columns and len(shown) > 2:
        raise InputError(
            "explain.prompt names columns in braces. With more than two, set explain.classifier_columns."
        )
    found: dict[str, list[Input]] = {}
    for place, row in read_source(source, [shown[0]]):
        if missing := [name for name in columns if row.get(name) in (None, "")]:
            raise InputError(f"{source}, {place}: explain.prompt needs the column {missing[0]!r}.")
        cells = {name: str(row[name]) for name in columns}
        label = None if row.get("label") in (None, "") else str(row["label"])
        label = dict(zip(own.classes, own.labels, strict=False)).get(label or "", label)
        name, last = row_id(cells), shown[-1]
        changed = insertions(cells[last], _text(cells, config), own.insertions, seed(config.seed, name))
        found[name] = [
            Input(name, cells, label),
            *(Input(name, cells | {last: t}, label, w) for w, t in changed),
        ]
    if not found:
        raise InputError(f"{source} has no rows.")
    return [item for copies in found.values() for item in copies]


def identity(config: Config) -> list[Any]:
    """Raises for a wrong name, and loads no model."""
    own = config.explain
    if own.classifier:
        _classes(config)
    return [VERSION, _engine(config).identity(), own.separator]


def explain(run: Run, config: Config, inputs: list[Input], made: Entry) -> dict[str, Any]:
    own = config.explain
    if own.classifier and (own.local_reward or own.hint):
        _classify(run, config, inputs)
    originals = {item.id: item for item in inputs if not item.inserted}
    with run.cache("explain") as cache, _engine(config) as engine:
        steps = _Steps(engine, cache, config)
        steps.answer(inputs)
        for item in inputs:
            item.changed = item.answer != originals[item.id].answer if item.inserted else None
        # A copy needs a rationale only where the word changed the answer.
        steps.reason([item for item in inputs if isinstance(item.answer, str) and item.changed is not False])

    failures = {
        item.id: result
        for item in inputs
        for result in (item.answer, item.rationale)
        if isinstance(result, Failure)
    }
    require_most("explain", failures.values(), len(originals))
    with run.drops("explain") as drops, run.write("rationales") as rows:
        for name, failure in failures.items():
            drops.add(name, failure.reason, failure.detail)
        for item in (item for item in inputs if item.id not in failures):
            rows.add(
                input_id=item.id,
                prompt=_prompt(item, config)[-1]["content"],
                answer=item.answer,
                rationale=item.rationale,
                label=item.label,
                classifier_label=item.predicted,
                inserted=item.inserted,
                changed=item.changed,
                mentioned=terms(item.inserted or "")[0] in terms(item.rationale) if item.changed else None,
            )
    result = summarise(run.rows("rationales")) | {"computed": steps.computed, "made": made}
    write_json(run.path / "rationales.json", result)
    return result


@dataclass
class _Steps:
    """The two steps of decoding, each through the cache."""

    engine: SearchEngine
    cache: Cache
    config: Config
    computed: int = 0

    def answer(self, inputs: list[Input]) -> None:
        own = self.config.explain
        if own.classifier and own.local_reward:
            # With every other label removed, the classifier's has all the probability.
            found = [item.predicted for item in inputs]
        else:
            settings = own.model_dump(include={"labels", "local_reward", "global_reward"})
            asked = [(_prompt(item, self.config),) for item in inputs]
            found = self._reuse("answers", settings, asked, _answers)
        for item, answer in zip(inputs, found, strict=True):
            item.answer = answer

    def reason(self, inputs: list[Input]) -> None:
        settings = [self.config.explain.global_reward, self.config.explain.max_tokens, self.config.seed]
        asked = [(_prompt(item, self.config), item.answer) for item in inputs]
        for item, rationale in zip(
            inputs, self._reuse("rationales", settings, asked, _rationales), strict=True
        ):
            item.rationale = rationale

    def _reuse(self, name: str, settings: Any, items: list[Any], decode: Any) -> list[Any]:
        """Each item starts with its prompt."""

        def compute(missing: list[Any]) -> Iterator[tuple[int, Any]]:
            self.computed += len(missing)
            room, fitting = self.config.explain.max_tokens + _ANSWER_TOKENS, []
            for index, (prompt, *_) in enumerate(missing):
                if refusal := self.engine.too_long(prompt, room):
                    yield index, refusal
                else:
                    fitting.append(index)
            for place, result in decode(self.engine, [missing[index] for index in fitting], self.config):
                yield fitting[place], result

        return reuse(self.cache, [name, identity(self.config), settings], items, compute, name, "inputs")


def _engine(config: Config) -> SearchEngine:
    settings = Engine(dtype=config.sample.dtype, batch_size=config.sample.batch_size)
    return SearchEngine(config, settings, config.explain.search)


def _text(cells: dict[str, str], config: Config) -> str:
    return _COLUMN.sub(lambda match: cells[column_name(match[1])], config.explain.prompt)


def _prompt(item: Input, config: Config) -> list[Message]:
    text = _text(item.cells, config)
    return prompt_for(
        _HINT.format(text, item.predicted) if config.explain.hint else text, config.sample.system
    )


def _classes(config: Config) -> list[int]:
    """The classifier's output for each label."""
    own = config.explain
    names = read_json(find_checkpoint(own.classifier or "").file("config.json")).get("id2label", {})
    known = {name.casefold(): int(number) for number, name in names.items()}
    if unknown := [name for name in own.classes or own.labels if name.casefold() not in known]:
        raise InputError(
            f"{own.classifier} has no class {unknown[0]!r}. Set explain.classes from: {', '.join(known)}."
        )
    return [known[name.casefold()] for name in own.classes or own.labels]


def _classify(run: Run, config: Config, inputs: list[Input]) -> None:
    own, classes = config.explain, _classes(config)
    checkpoint, columns = (
        find_checkpoint(own.classifier or ""),
        list(map(column_name, own.classifier_columns)),
    )

    def compute(missing: list[list[str]]) -> Iterator[tuple[int, int]]:
        from ...engines.search.answers import classify

        return classify(checkpoint, missing, classes)

    texts = [[item.cells[name] for name in columns or item.cells] for item in inputs]
    with run.cache("classify") as cache:
        places = reuse(cache, (VERSION, checkpoint.identity, classes), texts, compute, "classify", "inputs")
    for item, place in zip(inputs, places, strict=True):
        item.predicted = own.labels[place]


def _answers(engine: SearchEngine, items: list[Any], config: Config) -> Iterator[tuple[int, str]]:
    from ...engines.search.answers import answers

    return answers(engine, [prompt for (prompt,) in items], config.explain)


def _rationales(engine: SearchEngine, items: list[Any], config: Config) -> Iterator[tuple[int, str]]:
    from ...engines.search.particles import best

    def ends(tokens: list[int]) -> bool:
        return tokens[-1] in engine.chat.stop_tokens or "\n" in engine.chat.decode(tokens).lstrip()

    own = config.explain
    requests = [Request(item[0], own.max_tokens, 1.0, seed=seed(config.seed, item)) for item in items]
    for index, found in engine.particles(
        requests, [answer + own.separator for _, answer in items], ends, own.global_reward
    ):
        yield index, engine.chat.decode(best(found).tokens).strip().partition("\n")[0]
