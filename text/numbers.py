"""Numbers, amounts and times of day as values, whatever their spelling and their unit."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_ORDINALS = "third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_WORDS = (
    {word: value for value, word in enumerate(_SMALL.split())}
    | {
        word: value * 10
        for value, word in enumerate(
            ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"], 2
        )
    }  # noqa: SIM905
    | {word: value for value, word in enumerate(_ORDINALS.split(), 3)}
    | {digit: value for value, digit in enumerate("零一二三四五六七八九")}
    | {"两": 2, "half": 0.5, "a": 1, "an": 1}
)
_SCALES = {"dozen": 12, "hundred": 1e2, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_SCALES |= {"十": 10, "百": 1e2, "千": 1e3, "万": 1e4, "亿": 1e8}
_LETTERS = {"k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9}
# By kind: each unit's size and its spellings. A word's plural is understood.
_UNIT_TABLE = {
    "length": {
        1e-3: "mm millimetre millimeter 毫米", 0.01: "cm centimetre centimeter 厘米", 1: "m metre meter 米",
        1e3: "km kilometre kilometer 公里 千米", 0.0254: "inch inches", 0.3048: "ft foot feet", 0.9144: "yd yard",
        1609.344: "mi mile 英里",
    },
    "mass": {
        1e-9: "mcg µg microgram", 1e-6: "mg milligram 毫克", 1e-3: "g gram 克", 1: "kg kilo kilogram 公斤 千克",
        1e3: "tonne ton 吨", 0.45359: "lb", 0.02835: "oz ounce",
    },
    "volume": {1e-3: "ml millilitre milliliter 毫升", 1: "l litre liter 升", 3.7854: "gal gallon"},
    "area": {1: "m² m2 平方米", 1e6: "km² km2 平方公里", 1e4: "ha hectare 公顷", 4046.86: "acre"},
    "speed": {1: "km/h kph", 1.609344: "mph"},
    "time": {
        1e-3: "ms millisecond", 1: "sec second 秒", 60: "min minute 分钟", 3600: "h hr hour 小时", 86400: "day 天",
        604800: "week 周", 1209600: "fortnight", 2629800: "month 个月", 31557600: "yr year", 315576000: "decade",
    },
    "data": {1e3: "kb kilobyte", 1e6: "mb megabyte", 1e9: "gb gigabyte", 1e12: "tb terabyte"},
    "power": {1: "w watt", 1e3: "kw kilowatt", 1e6: "mw megawatt", 1e9: "gw gigawatt"},
    "share": {1: "% percent per-cent"},
    "heat": {1: "°c ℃ degrees-celsius degrees-c", 5 / 9: "°f degrees-fahrenheit degrees-f"},
    "dollar": {1: "$ us$ usd dollar us-dollar 美元", 0.01: "cent"},
    "euro": {1: "€ eur euro 欧元"},
    "pound": {1: "£ gbp pound pounds-sterling 英镑"},
    "yen": {1: "¥ jpy yen 日元"},
    "yuan": {1: "cny rmb yuan 元"},
    "rupee": {1: "₹ inr rupee"},
    "franc": {1: "chf franc swiss-franc"},
}  # fmt: skip
_UNITS = {
    name.replace("-", " "): (kind, size)
    for kind, sizes in _UNIT_TABLE.items()
    for size, names in sizes.items()
    for name in names.split()
}
_UNIT = "|".join(
    re.escape(name) + "s?" * (name[-1].isalpha() and len(name) > 1) for name in sorted(_UNITS, key=len)[::-1]
)
_MONEY = r"us\$|[$€£¥₹]|\b(?:usd|eur|gbp|jpy|cny|rmb|inr|chf) ?"
_SCALE = "|".join(scale for scale in _SCALES if scale.isascii())
_WORD = "|".join(word for word in _WORDS if word.isascii() and word not in ("a", "an", "half"))
_DIGITS = r"\d{1,3}(?:[,\u202f]\d{3})+(?:\.\d+)?(?!\d)|\d{1,30}(?:\.\d{1,30})?"
_QUANTITY = re.compile(
    r"(?:(?:\b(?P<above>over|(?:more|longer|greater|higher|taller) than|at least|above|exceed(?:s|ing|ed)?|after)"
    r"|\b(?P<below>under|(?:less|fewer|shorter|lower) than|at most|below|before)"
    r"|\b(?P<near>about|around|approximately|roughly|nearly|almost|some|circa)) |(?P<zh_near>约)|(?P<zh_above>超过))?"
    r"(?:(?P<clock>\b(?P<hour>[012]?\d)(?::(?P<minute>[0-5]?\d)(?![\d:])|(?= ?[ap]\.?m\b))(?: ?(?P<half>[ap])\.?m\b)?"
    r"|\b(?P<named>noon|midday|midnight)\b)"
    rf"|(?P<money>{_MONEY})?(?P<minus>(?<![\w-])(?:[-−]|minus ))?(?P<number>(?P<digits>{_DIGITS})"
    rf"(?:[ -](?:{_SCALE})\b|[万亿]+)?"
    rf"|\b(?:(?:{_WORD}|(?:half a|a)(?= (?:{_SCALE})))\b"
    rf"(?:(?:[ -]|(?<=[dn]) and )(?:{_WORD}|{_SCALE})\b){{0,8}}(?: and a half)?"
    r"|(?:half an?|an?)(?= (?:hour|minute|day|week|fortnight|month|year|decade|mile|kilo\w*|litre|liter)\b))"
    r"|[零一二两三四五六七八九十][零一二两三四五六七八九十百千万亿]{0,12}(?![^年月日米公个人座层名天岁元万吨]))"
    r"(?(money)(?P<letter>bn|mn|[kmb])?\b|(?:(?P<thousands>k)\b)?)"
    r"(?:(?P<decade>(?<=\d{3}0)'?s\b)|(?P<century>(?:st|nd|rd|th)?[ -]century)"
    rf"|[ -]?(?P<unit>{_UNIT})(?![a-z])|(?:st|nd|rd|th)\b)?)",
    re.IGNORECASE,
)
_SHORT_YEAR = re.compile(r"(1\d|20)\d\d ?[-–/] ?$")
_MOST_SLACK = 0.04
_RANGE = re.compile(r" ?(?:[-–]|to|and) ?")


class Quantity(NamedTuple):
    start: int
    end: int
    value: float
    """In its own unit."""
    low: float
    high: float
    """Between these lie the true values that would bear it out."""
    kind: str | None = None
    size: float = 1
    rounding: float = 0
    """Half of the last digit that it gives."""

    def holds(self, other: Quantity) -> bool:
        """Whether a text that gives `other` bears this out."""
        value, slack = self.in_own_unit(other), 1e-9 * abs(self.value)
        if self._converts(other):
            slack = min(max(self.rounding, 0.005 * abs(value)), _MOST_SLACK * abs(value))
        return self.low - slack <= value <= self.high + slack

    def in_own_unit(self, other: Quantity) -> float:
        """The other's value, or NaN if it measures something else."""
        if not self._converts(other):
            return math.nan if "clock" in (self.kind, other.kind) and self.kind != other.kind else other.value
        # A pound is money or a weight.
        kinds, sizes = zip(
            *(("mass", 0.45359) if own.kind == "pound" else (own.kind, own.size) for own in (self, other)),
            strict=True,
        )
        value = other.value * sizes[1] / sizes[0] if kinds[0] == kinds[1] else math.nan
        return value if self.kind != "heat" else value + 32 if self.size < 1 else value - 32 * 5 / 9

    def _converts(self, other: Quantity) -> bool:
        return bool(self.kind and other.kind) and (self.kind, self.size) != (other.kind, other.size)


class Amounts:
    """The quantities of many passages, in order of value, so that finding one does not mean reading them all."""

    def __init__(self, passages: Iterable[Iterable[Quantity]]) -> None:
        self._by_unit: dict[tuple[str | None, float], list[tuple[Quantity, int]]] = defaultdict(list)
        for own, number in sorted(
            ((own, n) for n, found in enumerate(passages) for own in found), key=lambda e: e[0].value
        ):
            self._by_unit[own.kind, own.size].append((own, number))

    def holding(self, amount: Quantity) -> Iterator[int]:
        """The numbers of the passages that bear it out."""
        for entries in self._by_unit.values():
            share = 2 * _MOST_SLACK if amount._converts(entries[0][0]) else 1e-8
            margin = share * max(abs(amount.low), abs(amount.high))
            if not math.isnan(amount.in_own_unit(entries[0][0])):
                first, last = (
                    find(entries, edge, key=lambda entry: amount.in_own_unit(entry[0]))
                    for find, edge in (
                        (bisect_left, amount.low - margin),
                        (bisect_right, amount.high + margin),
                    )
                )
                yield from (entries[at][1] for at in range(first, last) if amount.holds(entries[at][0]))


def quantities(text: str) -> list[Quantity]:
    found = [_quantity(match, text) for match in _QUANTITY.finditer(text)]
    for index, (left, right) in enumerate(zip(found, found[1:], strict=False)):
        if not _RANGE.fullmatch(text[left.end : right.start][:8]) or "clock" in (left.kind, right.kind):
            continue
        if right.kind and not left.kind:  # "5 to 7 days"
            found[index] = left = left._replace(kind=right.kind, size=right.size)
        if text[max(left.start - 8, 0) : left.start].lower() == "between ":
            found[index : index + 2] = (
                own._replace(low=left.value, high=right.value) for own in (left, right)
            )
    return found


def _quantity(match: re.Match[str], text: str) -> Quantity:
    if match["clock"]:
        hour = 12 * (match["named"].lower() != "midnight") if match["named"] else int(match["hour"])
        hour = hour % 12 + 12 * (match["half"].lower() == "p") if match["half"] else hour % 24
        value = hour + int(match["minute"] or 0) / 60
        return Quantity(match.start("clock"), match.end(), value, value, value, "clock")
    digits = re.sub("[,\u202f]", "", match["digits"] or "")
    value = _value(match["number"].replace(match["digits"], digits) if digits else match["number"])
    value *= _LETTERS.get((match["letter"] or match["thousands"] or "").lower(), 1)
    scale = value / float(digits) if digits and float(digits) else 1
    rounding = scale * 10 ** -len(digits.partition(".")[2]) / 2
    if len(digits) == 2 and (year := _SHORT_YEAR.search(text, max(match.start() - 7, 0), match.start())):
        value += 100 * int(year[1]) * (int(digits) > int(year[0][2:4]))  # "1990–95"
    value *= -1 if match["minus"] else 1
    name = (match["money"] or match["unit"] or "").strip().lower()
    kind, size = _UNITS.get(name) or _UNITS.get(name[:-1], (None, 1))
    is_year = not kind and 1000 <= value <= 2100 and len(match["digits"] or "") == 4
    low, high = (value - rounding, value + rounding) if scale > 100 else (value, value)
    # A bound is matched to values of its own order, so that a year does not bear out "over 30".
    if match["decade"]:
        high = value + (99 if value % 100 == 0 else 9)
    elif match["century"] and value:
        return Quantity(*match.span(), value * 100 - 50, value * 100 - 100, value * 100)
    elif match["above"] or match["zh_above"]:
        low, high = value, value + (30 if is_year else abs(value) * 4)
    elif match["below"]:
        low, high = value - (30 if is_year else abs(value) * 0.8), value
    elif match["near"] or match["zh_near"]:
        slack = 3 if is_year else abs(value) * 0.1
        low, high = value - slack, value + slack
    return Quantity(*match.span(), value, low, high, kind, size, rounding)


def _value(number: str) -> float:
    """Of digits or words, with their scales: "3.5 million", "two hundred and six", "三万五千"."""
    parts = re.findall(
        r"[\d.]+|[a-z]+|[^\W\da-z]",
        number.casefold().replace("a half", "half").replace("half an", "half").replace("half a", "half"),
    )
    if len(parts) > 1 and all(part in "零一二三四五六七八九" for part in parts):  # A year, digit by digit.
        return float("".join(str(_WORDS[part]) for part in parts))
    total = group = last = 0.0
    for part in parts:
        if part not in _SCALES:
            last += float(part) if part[0].isdigit() else _WORDS.get(part, 0)
        elif _SCALES[part] > 1e3 or part == "thousand":
            whole = group + last
            total, group, last = total + whole * _SCALES[part] if whole else total * _SCALES[part], 0, 0
        else:
            group, last = group + (last or 1) * _SCALES[part], 0
    return math.fsum((total, group, last))
