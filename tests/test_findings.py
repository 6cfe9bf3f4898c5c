"""Intervals, and what is said about them."""

from collections import Counter

import numpy as np
import pytest

from factloom.reports.comparison import summarise
from factloom.reports.evaluation import compare, is_clear


def sums(true, false, ended=10, answers=10):
    return Counter(
        answers=answers,
        sampled=answers,
        true=true,
        supported=true,
        hallucinated=false,
        facts=true + false,
        ended=ended,
    )


def totals(true, false, ended=10, noise=1):
    chance = np.random.default_rng(true + false)
    return {
        str(topic): sums(true + chance.integers(0, noise + 1), false + chance.integers(0, noise + 1), ended)
        for topic in range(12)
    }


@pytest.mark.parametrize(
    ("after", "said", "unsaid"),
    [
        (totals(30, 10), "False facts per answer fell", "noise|saying less|Warning"),
        (totals(10, 10), "came from saying less", "noise"),
        (totals(13, 22, noise=14), "within noise", "Warning"),
        (totals(30, 10, ended=1), "Warning: answers that end fell from 100.0% to 10.0%", "saying less"),
        # One topic alone says less and ends less.
        (totals(20, 30) | {"0": sums(0, 0, 0), "1": sums(0, 0, 0)}, "fell from 3.0", "saying less|Warning"),
    ],
)
def test_findings_tell_a_gain_from_noise_and_from_saying_less(after, said, unsaid):
    findings = " ".join(compare(totals(20, 30), after)["findings"])
    assert said in findings
    assert not any(part in findings for part in unsaid.split("|"))


@pytest.mark.parametrize(
    ("false", "said"), [((9, 10, 11), "b is lower than a"), ((5, 6, 25), "cannot tell b from a")]
)
def test_methods_whose_seeds_overlap_are_not_told_apart(false, said):
    seeds = {"a": (19, 20, 21), "b": false}
    trials = {name: [(totals(20, 30), totals(20, count)) for count in own] for name, own in seeds.items()}
    assert said in summarise(trials)["findings"][0]


def called(topics, answers, factor, trials):
    """By metric, the share of simulated evaluations that call a change. Topics differ in size and difficulty."""
    chance, found = np.random.default_rng(topics), Counter()
    for _ in range(trials):
        sizes = answers * chance.integers(1, 4, topics)
        true, false, ending = (
            chance.gamma(1, 1, topics),
            chance.gamma(2, 1, topics),
            chance.beta(3, 1, topics),
        )
        sides = (
            zip(
                chance.poisson(true * sizes),
                chance.poisson(false * sizes * own),
                chance.binomial(sizes, ending),
                sizes,
                strict=True,
            )
            for own in (1, factor)
        )
        changes = compare(*({str(n): sums(*row) for n, row in enumerate(side)} for side in sides))["change"]
        found.update(name for name in ("false_facts", "supported_share", "ended") if is_clear(changes[name]))
    return {name: found[name] / trials for name in ("false_facts", "supported_share", "ended")}


@pytest.mark.parametrize(("topics", "answers"), [(5, 1), (5, 6), (6, 6), (8, 1), (12, 6), (40, 6)])
def test_with_no_real_difference_a_change_is_called_at_most_5_percent_of_the_time(topics, answers):
    assert max(called(topics, answers, 1, 2000).values()) <= 0.05


@pytest.mark.parametrize(("tokens", "said"), [(70, True), (400, False)])
def test_a_gain_with_far_shorter_answers_says_so(tokens, said):
    before, after = (
        {
            str(n): sums(5, 5) + Counter({"answers.all": 10, "answers.wrong": wrong, "tokens": length + n})
            for n in range(12)
        }
        for wrong, length in ((5, 500), (2, tokens))
    )
    assert ("much shorter" in " ".join(compare(before, after)["findings"])) == said


def test_a_large_loss_is_stated_although_it_is_within_noise():
    before, after = (
        {
            str(n): Counter({"answers.answerable": 10, "answers.answerable.declined": count})
            for n, count in enumerate(counts)
        }
        for counts in ([3] * 6, [0, 1, 2, 7, 10, 10])
    )
    assert (
        compare(before, after)["findings"][-1]
        == "Declines of answerable questions rose from 30.0% to 50.0%, which is within noise."
    )


def test_a_real_difference_is_still_called():
    assert called(12, 6, 0.5, 200)["false_facts"] > 0.9


def test_fewer_than_five_topics_that_bear_on_a_metric_give_no_interval():
    before, after = ({str(n): sums(own * (n < 4), n < 4) for n in range(12)} for own in (1, 9))
    assert compare(before, after)["change"]["supported_share"] == {
        "value": pytest.approx(0.4),
        "interval": None,
    }
