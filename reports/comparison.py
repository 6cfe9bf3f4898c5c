"""One table and one plot for several ways of training."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ..schemas.errors import InputError
from . import markdown
from .evaluation import HEADLINES, METRICS, Totals, compare, is_clear, show
from .provenance import annotator_name, short_name

_OTHER_COLUMNS = ("supported_share", "ended", "refusals", "filler", "length")


def summarise(trials: Mapping[str, list[tuple[Totals, Totals]]]) -> dict[str, Any]:
    """`trials` holds each variant's totals before and after, for each seed. Intervals are over topics."""
    pooled = {name: [_pooled(side) for side in zip(*seeds, strict=True)] for name, seeds in trials.items()}
    first = next(iter(trials))
    if not pooled[first][0]:
        raise InputError(
            "No held-out topic could be measured, so nothing can be compared. Raise ingest.test_share."
        )
    metric = _headlines(compare(*pooled[first]))[0]
    variants = {
        name: compare(*pooled[name])
        | {
            "seeds": [compare(*seed)["after"] for seed in seeds],
            "against_first": compare(pooled[first][1], pooled[name][1])["change"][metric],
        }
        for name, seeds in trials.items()
    }
    findings = [
        f"{METRICS[metric].title}: {name} is {'higher' if gap['value'] > 0 else 'lower'} than {first}."
        if is_clear(gap := variant["against_first"]) and _seeds_apart(metric, variant, variants[first])
        else f"These topics and seeds cannot tell {name} from {first} by {METRICS[metric].title.lower()}."
        for name, variant in list(variants.items())[1:]
    ]
    return {"topics": variants[first]["topics"], "variants": variants, "findings": findings}


def table(result: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    first = next(iter(result["variants"].values()))
    headlines = _headlines(first)
    columns = [*headlines, *(name for name in _OTHER_COLUMNS if name in first["change"])]

    def cell(variant: dict[str, Any], name: str) -> str:
        value, bounds = (
            show(name, variant["after"].get(name)),
            variant["change"].get(name, {}).get("interval"),
        )
        if not (bounds and name in headlines):
            return value
        return f"{value} ({show(name, bounds[0], '+')} to {show(name, bounds[1], '+')})"

    rows = [["base", "", *(show(name, first["before"].get(name)) for name in columns)]]
    for title, variant in result["variants"].items():
        rows.append([title, str(len(variant["seeds"])), *(cell(variant, name) for name in columns)])
    return ["", "Seeds", *(METRICS[name].title for name in columns)], rows


def caption(result: dict[str, Any]) -> str:
    measured = f"On {result['topics']} held-out topics"
    if made := result["made"]:
        judge = f", judged by {annotator_name(made)}" if made["identities"].get("judged_by") else ""
        measured = f"From {short_name(made['settings']['model'])}, on {result['topics']} {result['split']} topics{judge}"
    return f"{measured}. In brackets: the 95% interval of the change from the base model."


def as_markdown(result: dict[str, Any]) -> str:
    header, rows = table(result)
    shown = markdown.table(header, ([markdown.code(name), *cells] for name, *cells in rows))
    return "\n\n".join([shown, markdown.block("\n".join([caption(result), *result["findings"]]))]) + "\n"


def plot(result: dict[str, Any]) -> str:
    """Each variant with its interval, each seed as a tick, and the base model as a line."""
    from .charts import ACCENT, drawing, svg

    variants = result["variants"]
    names = _headlines(next(iter(variants.values())))
    with drawing(9, 1 + 0.4 * len(variants)) as figure:
        for axes, name in zip(
            figure.subplots(1, len(names), sharey=True, squeeze=False)[0], names, strict=True
        ):
            for place, variant in enumerate(variants.values()):
                base = variant["before"][name]
                axes.axvline(base, color="grey", linewidth=1)
                if bounds := variant["change"][name]["interval"]:
                    axes.hlines(-place, base + bounds[0], base + bounds[1], color=ACCENT)
                axes.plot(variant["after"][name], -place, "o", color=ACCENT)
                axes.plot(
                    [seed[name] for seed in variant["seeds"]],
                    [-place] * len(variant["seeds"]),
                    "|",
                    color="#d9822b",
                )
            axes.set(title=f"{METRICS[name].title} (line: base model)", ylim=(0.5 - len(variants), 0.5))
            axes.set_yticks(range(0, -len(variants), -1), list(variants))
        return svg(figure)


def _headlines(variant: dict[str, Any]) -> list[str]:
    """The variants are compared by the first."""
    return [name for name in HEADLINES if name in variant["change"]][:2]


def _seeds_apart(metric: str, *variants: dict[str, Any]) -> bool:
    """The intervals are over topics alone, and one method's seeds can differ more than two methods do."""
    lower, higher = sorted(sorted(seed[metric] for seed in variant["seeds"]) for variant in variants)
    return lower[-1] < higher[0]


def _pooled(seeds: Iterable[Totals]) -> Totals:
    pooled: dict[str, Any] = defaultdict(Counter)
    for totals in seeds:
        for topic, sums in totals.items():
            pooled[topic].update(sums)
    return pooled
