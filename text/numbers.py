"""Numbers and dates in a claim, and whether a text bears them out."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_UNITS = (
    "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
# "One", "first" and "second" are left out: they are rarely counts ("one of the first").
_ORDINALS = "third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_SPELLED = (
    {word: value for value, word in enumerate(_UNITS.split(), 2)}
    | {word: value * 10 for value, word in enumerate(_TENS.split(), 2)}
    | {word: value for value, word in enumerate(_ORDINALS.split(), 3)}
)
_SCALES = {"hundred": 1e2, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_NUMBER = re.compile(
    r"(?:\b(?:(?P<above>over|more than|at least|above|exceed(?:s|ing|ed)?|longer than|greater than|after)"
    r"|(?P<below>under|less than|fewer than|at most|below|up to|shorter than|before)"
    r"|(?P<near>about|around|approximately|roughly|nearly|almost|some|circa))\s+[$€£]?)?"
    rf"(?:(?P<digits>\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?|\d+(?:\.\d+)?)|\b(?P<word>{'|'.join(_SPELLED)})"
    rf"(?:-(?P<unit>one|{'|'.join(_UNITS.split()[:8])}))?\b)"
    rf"(?:(?P<decade>(?<=\d{{3}}0)'?s\b)|(?P<century>(?:st|nd|rd|th)?[ -]century)"
    rf"|\s+(?P<scale>{'|'.join(_SCALES)})\b)?",
    re.IGNORECASE,
)
_BETWEEN = re.compile(r"\bbetween\s+[$€£]?$", re.IGNORECASE)
_SHORT_YEAR_RANGE = re.compile(r"\b(1\d|20)(\d\d)\s?[-–]\s?(\d\d)\b(?![-–]\d)")


class Quantity(NamedTuple):
    """A stated value, and the range of true values that would make the statement true."""

    value: float
    low: float
    high: float

    def holds(self, values: Iterable[float]) -> bool:
        return any(value == self.value or self.low <= value <= self.high for value in values)


def quantities(text: str) -> list[Quantity]:
    text = _SHORT_YEAR_RANGE.sub(r"\1\2-\1\3", text)
    matches = list(_NUMBER.finditer(text))
    found = [_quantity(match) for match in matches]
    for index, (left, right) in enumerate(zip(matches, matches[1:], strict=False)):
        if text[left.end() : right.start()].strip(" $€£") == "and" and _BETWEEN.search(text, 0, left.start()):
            low, high = found[index].value, found[index + 1].value
            found[index : index + 2] = Quantity(low, low, high), Quantity(high, low, high)
    return found


def values(text: str) -> set[float]:
    return {quantity.value for quantity in quantities(text)}


def _quantity(match: re.Match[str]) -> Quantity:
    if match["digits"]:
        value = float(match["digits"].replace(",", ""))
    else:
        unit = (match["unit"] or "").casefold()
        value = float(_SPELLED.get(match["word"].casefold(), 0) + _SPELLED.get(unit, unit == "one"))
    is_year = 1000 <= value <= 2100 and len(match["digits"] or "") == 4
    value *= _SCALES.get((match["scale"] or "").casefold(), 1)
    if match["decade"]:
        return Quantity(value, value, value + (99 if value % 100 == 0 else 9))
    if match["century"]:
        return Quantity(value, (value - 1) * 100, value * 100)
    # A bound is matched to values of its own order, so that a year does not bear out "over 30 km".
    if match["above"]:
        return Quantity(value, value, value + 30 if is_year else value * 5)
    if match["below"]:
        return Quantity(value, value - 30 if is_year else value / 5, value)
    slack = (3 if is_year else value * 0.1) if match["near"] else 0
    return Quantity(value, value - slack, value + slack)
