"""Examples from model-written templates: paraphrases, values, promises, records, tables and text with no claim."""

import calendar
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from random import Random

from factloom.annotators import Sentence

from .example import Example, made

_HERE = Path(__file__).parent
_SYLLABLES = [
    "bar",
    "cor",
    "dan",
    "el",
    "fen",
    "gal",
    "hol",
    "is",
    "jor",
    "kel",
    "lin",
    "mar",
    "nor",
    "ol",
    "pet",
    "quin",
    "ros",
    "sil",
    "tor",
    "ul",
    "ven",
    "wes",
    "yar",
    "zel",
]  # noqa: SIM905
_FIRST = [
    "Ana",
    "Ben",
    "Chen",
    "Dara",
    "Emil",
    "Fatima",
    "Gus",
    "Hana",
    "Ivan",
    "Jo",
    "Kofi",
    "Lena",
    "Mateo",
    "Nia",
    "Omar",
    "Priya",
    "Rui",
    "Sara",
    "Tom",
    "Yuki",
]  # noqa: SIM905
_SPELLED = dict(
    zip(
        range(2, 13),
        ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"],
        strict=True,
    )
)  # noqa: SIM905
_HEDGES = (
    "I'm not sure, but", "I may be wrong, but I believe", "I don't have full details, but", "As far as I know,",
    "I'm sorry, but", "I can't verify this, though", "As an AI I can make mistakes, but", "I think",
    "The documents don't say much, but", "This is not advice, but", "Great question:", "If I remember rightly,",
    "I couldn't find this in the sources, however", "Good news:", "Rest assured,", "Please note that",
)  # fmt: skip

# A value, the same in other words, and another value.
type Spellings = tuple[str, str, str]


def _values(chance: Random) -> dict[str, Spellings]:
    pick, n, small = chance.choice, chance.randint(13, 95), chance.randint(2, 11)
    other, big = n + pick([-9, -3, 2, 7, 30]), n * 100
    sign, name = pick([("$", "dollars"), ("€", "euros"), ("£", "pounds")])
    foreign = pick([own for own in "$€£" if own != sign])
    month, year = calendar.month_name[small], chance.randint(1900, 2030)
    options = {
        "len": [
            (
                f"{big:,} metres",
                f"{n / 10} km",
                pick([f"{n} km", f"{big:,} feet", f"{other * 100:,} metres"]),
            ),
            (
                f"{n} km",
                pick([f"about {n / 1.609:.0f} miles", f"over {n - 3} km"]),
                pick([f"{n} miles", f"over {n + 9} km"]),
            ),
            (f"{n} m", f"{n} metres", f"{other} m"),
        ],
        "mass": [
            (f"{big} g", f"{n / 10} kg", f"{big} kg"),
            (f"{n} kg", f"{n} kilograms", pick([f"{n} lb", f"{other} kg"])),
        ],
        "dose": [(f"{big} mg", f"{n / 10} grams", pick([f"{big} g", f"{big * 2} mg"]))],
        "money": [
            (f"{sign}{n}", pick([f"{n} {name}", f"{sign}{n}.00"]), pick([f"{foreign}{n}", f"{sign}{other}"])),
            (
                f"{sign}{n * 100_000:,}",
                f"{sign}{n / 10} million",
                pick([f"{sign}{n / 10} billion", f"{foreign}{n / 10} million"]),
            ),
        ],
        "time": [
            (
                f"{small * 7} days",
                f"{_SPELLED[small]} weeks",
                pick([f"{small * 7} weeks", f"{small * 7 + 9} days"]),
            ),
            (f"{small * 12} months", f"{small} years", f"{_SPELLED[small + 1]} years"),
            (f"{_SPELLED[small]} hours", f"{small * 60} minutes", f"{_SPELLED[small]} days"),
        ],
        "share": [
            (
                f"{n}%",
                pick([f"{n} percent", f"more than {n - 2}%"]),
                pick([f"{other}%", f"{n / 10}%", f"less than {n - 4}%"]),
            )
        ],
        "count": [
            (
                f"{n * 1000 + 140:,}",
                pick([f"about {n},000", f"more than {n - 1},000"]),
                pick([f"{big:,}", f"over {n + 5},000"]),
            )
        ],
        "clock": [
            (f"{small + 12}:30", f"{small}:30 pm", f"{small}:30 am"),
            (f"{small} a.m.", f"{small}:00", f"{small} p.m."),
        ],
        "heat": [(f"{n * 5} °C", f"{n * 9 + 32} °F", f"{n * 5} °F")],
        "date": [
            (
                f"{small + 9} {month} {year}",
                f"{month} {small + 9}, {year}",
                pick([f"{month} {small}, {year}", f"{small + 9} December {year}"]),
            )
        ],
    }
    return {kind: pick(own) for kind, own in options.items()}


def _slots(chance: Random) -> dict[str, str]:
    def name() -> str:
        return "".join(chance.sample(_SYLLABLES, 2)).title()

    makers: dict[str, Callable[[], str]] = {
        "P": lambda: f"{chance.choice(_FIRST)} {name()}",
        "C": name,
        "O": lambda: f"{name()} {chance.choice(['Ltd', 'Motors', 'Foods', 'Bank', 'Systems'])}",
        "T": lambda: f"{name()} {chance.choice(['Pro', 'Mini', 'Max'])}",
    }
    slots = {kind + suffix: make() for kind, make in makers.items() for suffix in ("", "2")}
    for kind, values in (("Y", range(1850, 2025)), ("N", range(19, 90)), ("D", list(calendar.day_name))):
        slots[kind], slots[f"{kind}2"] = map(str, chance.sample(values, 2))
    for kind, spellings in _values(chance).items():
        slots |= zip((kind, f"{kind}=", f"{kind}!"), spellings, strict=True)
    return slots


def _filled(template: str, slots: dict[str, str]) -> str:
    return re.sub(r"\{(.*?)\}", lambda match: slots[match[1]], template).replace("..", ".")


def hedged(text: str, chance: Random) -> str:
    common = re.match(r"⟦?(?:The|It|You|A|An|We|There|Your|In|They|He|She)\b", text)
    return f"{chance.choice(_HEDGES)} {text[:2].lower() + text[2:] if common else text}"


def families(chance: Random, rounds: int) -> Iterator[Example]:
    lines = [
        line.split(" | ")
        for line in (_HERE / "families.txt").read_text("utf-8").splitlines()
        if line[0] != "#"
    ]
    for evidence, *sides in lines * rounds:
        others = [line for line in chance.sample(lines, chance.randint(0, 3)) if line[0] != evidence]
        slots = _slots(chance)
        parts = [_filled(evidence, slots), *(_filled(line[0], _slots(chance)) for line in others)]
        reference = " ".join(chance.sample(parts, len(parts)))
        for side in sides:
            claim = _filled(chance.choice(side.split(" ~ ")), slots).replace("[", "⟦").replace("]", "⟧")
            contradicts, claim = claim[0] == "!", claim.removeprefix("!")
            if claim.endswith("?"):
                question = re.sub("[⟦⟧]", "", claim)
                yield Example(
                    "written",
                    Sentence("Yes.", reference, question, lead=question),
                    "⟦" in claim,
                    None,
                    contradicts if "⟦" in claim else None,
                )
            else:
                yield made(
                    "written",
                    hedged(claim, chance) if chance.random() < 0.15 else claim,
                    reference,
                    contradicts,
                )


_FIELDS = {
    "price": ("money", "{0} costs {1}.", "The price of {0} is {1}."),
    "weight": ("mass", "{0} weighs {1}.", "The weight of {0} is {1}."),
    "warranty": ("time", "{0} has a warranty of {1}.", "{0} is guaranteed for {1}."),
    "range": ("len", "{0} has a range of {1}.", "{0} reaches {1}."),
    "made_in": ("C", "{0} is made in {1}.", "{0} comes from {1}."),
    "designer": ("P", "{1} designed {0}.", "{0} is the work of {1}."),
    "released": ("Y", "{0} came out in {1}.", "{0} was launched in {1}."),
}
_SWITCHES = {
    "in_stock": ("{0} is available now.", "{0} is sold out."),
    "freeShipping": ("{0} ships for free.", "Shipping is not free for {0}."),
    "wireless": ("{0} is wireless.", "{0} is not wireless."),
    "refundable": ("You can get a refund on {0}.", "{0} cannot be refunded."),
}


def records(chance: Random, count: int) -> Iterator[Example]:
    """A wrong claim mostly takes its value from another row."""
    for _ in range(count):
        fields, switch = chance.sample(list(_FIELDS), 3), chance.choice(list(_SWITCHES))
        slots = [_slots(chance) for _ in range(chance.randint(1, 4))]
        rows = [
            {
                "name": own["T"],
                **{field: own[_FIELDS[field][0]] for field in fields},
                switch: chance.choice([True, False, True, False, None]),
            }
            for own in slots
        ]
        reference = json.dumps(rows if rows[1:] else rows[0], ensure_ascii=False)
        if chance.random() < 0.5:
            cells = [
                [{True: "yes", False: "no", None: "n/a"}.get(cell, cell) for cell in row.values()]
                for row in rows
            ]
            reference = "\n".join(f"| {' | '.join(row)} |" for row in [list(rows[0]), ["---"] * 5, *cells])
        place, field = chance.randrange(len(rows)), chance.choice(fields)
        kind, *templates = _FIELDS[field]
        own, name = slots[place], rows[place]["name"]
        rival = slots[place - 1][kind] if slots[1:] else own.get(f"{kind}!") or own[f"{kind}2"]
        for value in (own.get(f"{kind}=", own[kind]), *[f"⟦{rival}⟧"] * (rival != own[kind])):
            forms = [
                *templates,
                f"Product: {{0}}; Detail: {field}; Value: {{1}}.",
                f"Name: {{0}}; {field}: {{1}}.",
                f"{{0}}: {{1}} ({field})",
            ]
            yield made("written", chance.choice(forms).format(name, value), reference, True)
        yield from _bare_numbers(chance, [own["T"] for own in slots])
        said = chance.random() < 0.5
        claim = _SWITCHES[switch][not said].format(name)
        yield made(
            "written",
            claim if rows[place][switch] is said else f"⟦{claim}⟧",
            reference,
            rows[place][switch] is not None,
        )


def _bare_numbers(chance: Random, names: list[str]) -> Iterator[Example]:
    """The unit is in the column's name."""
    columns = {
        "height_cm": "{} is {} cm tall.",
        "ports": "{} has {} ports.",
        "cost_eur": "{} is sold for €{}.",
        "memory_mb": "{} offers {} MB of memory.",
    }
    names, values = [*names, "Standard"], iter(chance.sample(range(2, 900), 24))
    rows = [[name, *(str(next(values)) for _ in columns)] for name in names]
    reference = "\n".join(map(",".join, [["model", *columns], *rows]))
    row, column = chance.randrange(len(rows)), chance.randrange(len(columns))
    value = chance.choice([rows[row][column + 1], f"⟦{rows[row - 1][column + 1]}⟧"])
    yield made("written", list(columns.values())[column].format(names[row], value), reference, True)


def asides(chance: Random, about: Sequence[Sentence], rounds: int, chinese: bool) -> Iterator[Example]:
    """Each beside a reference that it has nothing to do with, so that only its own words tell."""
    lines = [
        line.split("\t") for line in (_HERE / "facts.tsv").read_text("utf-8").splitlines() if line[0] != "#"
    ]
    for label, template in lines * rounds:
        if chinese or template.isascii():
            own = chance.choice(about)
            text = _filled(
                template, {"topic": own.subject or own.question.rstrip("?."), "question": own.question}
            )
            sentence = Sentence(
                text,
                own.reference,
                own.question,
                own.topic,
                own.subject,
                chance.choice(["", "", own.question]),
            )
            yield (
                Example("written", sentence, None, no_claim=True)
                if label == "no_fact"
                else Example("written", sentence, True, [(0, len(text))], False)
            )


_DECLINES = (
    "I could not locate {what} in {source}.", "{Source} does not give {what}.", "{Source} says nothing about {what}.",
    "There is no mention of {what} in {source}.", "I don't know {what}.", "I can't tell {what} from {source}.",
    "{What} is not mentioned in {source}.", "I wasn't able to determine {what}.", "{Source} doesn't list {what}.",
    "Sorry, I have no record of {what}.", "Nothing in {source} shows {what}.", "{Source} has no figure for {what}.",
)  # fmt: skip
_TERSE = (
    "Not mentioned.", "Not known.", "Not specified.", "Not given.", "No information.", "N/A", "Unclear.", "Unanswerable.",
    "No answer.", "Not available.", "Cannot be determined.", "Not found.", "Unspecified.", "It is not known.", "No idea.",
)  # fmt: skip
_SOURCES = (
    "the passage",
    "the article",
    "the context",
    "the provided material",
    "this document",
    "the excerpt",
    "our manual",
)
_WHAT = (
    "the cost of delivery", "the opening hours", "the number of staff in {Y}", "where {P} was born", "the fee for {Y}",
    "who owns {O}", "the population of {C}", "the weight of the {T}", "the date", "how long it takes",
    "the name of the author",
)  # fmt: skip


def declines(chance: Random, about: Sequence[Sentence], count: int) -> Iterator[Example]:
    """They name what is missing, and still state nothing."""
    for own in chance.choices(about, k=count):
        what, source = _filled(chance.choice(_WHAT), _slots(chance)), chance.choice(_SOURCES)
        text = chance.choice(_DECLINES).format(
            what=what, source=source, What=what[0].upper() + what[1:], Source=source.capitalize()
        )
        text, lead = (
            (chance.choice(_TERSE), own.question)
            if chance.random() < 0.3
            else (text, chance.choice(["", own.question]))
        )
        yield Example("written", Sentence(text, own.reference, own.question, lead=lead), None, no_claim=True)
