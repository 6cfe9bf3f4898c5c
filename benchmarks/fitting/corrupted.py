"""True sentences about real references, and the same with one thing changed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from factloom.annotators import Sentence
from factloom.schemas.tables import Row
from factloom.text.claims import split_claims
from factloom.text.sentences import split_sentences
from factloom.text.standalone import plain
from factloom.text.words import FUNCTION_WORDS, contains, terms

from .example import Example, made
from .written import hedged

_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_NUMBER = re.compile(r"(?<![\d.,:A-Za-z])\d{1,4}(?![\d:]|[.,]\d|st|nd|rd|th)")
_VERB = re.compile(r"^([^,]{3,60}?) (is|was|are|were|can|will) (?!not|no\b|also)")
_PREDICATE = re.compile(r"([A-Z][^,;:()]{3,50}?) ((?:is|was|has|had|[a-z]{3,}ed) .{15,140}\.)$")
_TAIL = re.compile(
    r"(?:,? (?:and|which|because|where|after|while|with|during|in order to) |, (?=\w+ing ))[^,;()]{12,70}(?=\.$)"
)
_OPPOSITES = (
    "first last, before after, north south, east west, northern southern, eastern western, won lost, largest smallest, "
    "more less, increase decrease, increased decreased, high low, higher lower, early late, began ended, father mother, "
    "son daughter, older younger, most few, large small, long short, always never, above below, hot cold, positive "
    "negative, open closed, public private, success failure, common rare, good bad, new old, with without, major minor"
)
_OPPOSITE = {a: b for pair in _OPPOSITES.split(", ") for a, b in (pair.split(), pair.split()[::-1])}
_SYNONYMS = (
    "began started, large big, largest biggest, built constructed, about approximately, many numerous, used employed, "
    "called named, famous well-known, died passed-away, received got, founded established, located situated, often "
    "frequently, mainly chiefly, important significant, showed demonstrated, help assist, bought purchased, area "
    "region, people individuals, film movie, created produced, main principal, allowed permitted, needed required, "
    "later subsequently, however nevertheless, small little, use utilise, make create, wrote authored, job position, "
    "said stated, ended concluded, country nation, usually typically, because since, became turned-into, including such-as"
)
_SYNONYM = {
    a: b.replace("-", " ") for pair in _SYNONYMS.split(", ") for a, b in (pair.split(), pair.split()[::-1])
}
_VAGUE = (
    "The {} is closely tied to the {}, which shapes its {}.",
    "It is a type of {} that is used for {} and {}.",
    "The {} was created by the {} as a way to improve the {}.",
    "This {} is known for its {} and is a symbol of {}.",
    "The {} is a {} of the {}.",
)


def copied(chance: Random, rows: Sequence[Row], count: int) -> Iterator[Sentence]:
    """A sentence of a reference, or a part of one, in somewhat other words."""
    for row in chance.choices(rows, k=count):
        text = row["reference"]
        spans = split_sentences(text)
        first = chance.randrange(len(spans))
        spans = spans[max(first - 4, 0) : first + 5]
        usable = [span for span in spans if 15 < span[1] - span[0] < 220 and text[span[1] - 1] in ".。"]
        if usable:
            claim = plain(text[slice(*chance.choice(usable))])
            claim = chance.choice([claim, *split_claims(claim, "")]) if claim.endswith(".") else claim
            claim = re.sub(r" ?[(（][^()（）]*[)）]", "", claim)
            claim = re.sub(r"^((?:In|On|After|During|By) [^,]{3,30}), ([^,]*)\.$", _fronted_last, claim)
            claim = re.sub(r"\b[a-z]+\b", lambda word: _SYNONYM.get(word[0], word[0]), claim)
            yield Sentence(claim, text[spans[0][0] : spans[-1][1]], row["question"], row["topic"])


def _fronted_last(match: re.Match[str]) -> str:
    return f"{match[2][:1].upper()}{match[2][1:]} {match[1][0].lower()}{match[1][1:]}."


def corruptions(chance: Random, source: str, true: Sequence[Sentence], keep_true: bool) -> Iterator[Example]:
    for sentence in true:
        text, stranger = plain(sentence.text), plain(chance.choice(true).text)
        if not (changes := list(_changes(text, stranger, sentence.reference, chance))):
            continue
        changed, contradicts = chance.choice(changes)
        about = {name: getattr(sentence, name) for name in ("question", "topic", "subject", "lead")}
        style = chance.random()
        for own in (changed, *[text] * keep_true):
            if (
                style < 0.2
                and (verb := _VERB.match(own))
                and own.endswith(".")
                and own.count("⟦") == own[verb.end() :].count("⟦")
            ):
                subject = re.sub(r"^(The|A|An|It|He|She|They|This)\b", lambda word: word[0].lower(), verb[1])
                question = re.sub("[⟦⟧]", "", f"{verb[2].title()} {subject} {own[verb.end() : -1]}?")
                example = made(source, own, sentence.reference, contradicts)
                yield example._replace(sentence=replace(sentence, text="Yes.", lead=question), marked=None)
            elif style > 0.85 and not sentence.lead:
                # The sentence before is no part of the claim, however wrong it is.
                yield made(source, own, sentence.reference, contradicts, **about | {"lead": stranger[:160]})
            else:
                yield made(
                    source,
                    hedged(own, chance) if 0.2 < style < 0.27 and own.isascii() else own,
                    sentence.reference,
                    contradicts,
                    **about,
                )


def _changes(text: str, stranger: str, reference: str, chance: Random) -> Iterator[tuple[str, bool]]:
    """Each with whether it contradicts the reference."""

    def put(match: re.Match[str], new: str) -> str:
        return f"{text[: match.start()]}⟦{new}⟧{text[match.end() :]}"

    names = [name for name in _NAME.finditer(text) if name[0] in reference]
    if numbers := [number for number in _NUMBER.finditer(text) if number[0] in reference]:
        number = chance.choice(numbers)
        others = [own for own in _NUMBER.findall(reference) if len(own) == len(number[0]) and own not in text]
        yield put(number, chance.choice([*others[:2], str(int(number[0]) + chance.randint(1, 19))])), True
    if names and (
        others := [
            own
            for own in _NAME.findall(chance.choice([reference, stranger]))
            if not set(terms(own)) & set(terms(text))
        ]
    ):
        yield put(chance.choice(names), chance.choice(others)), True
    for pair in (names[:2], numbers[:2]):
        if (
            len(pair) == 2
            and pair[0][0] != pair[1][0]
            and not re.search(",| and | or |、|和", between := text[pair[0].end() : pair[1].start()])
            and len(between) > 3
        ):
            yield from [
                (
                    f"{text[: pair[0].start()]}⟦{pair[1][0]}⟧{between}⟦{pair[0][0]}⟧{text[pair[1].end() :]}",
                    True,
                )
            ] * 3
    # What the reference says of something else: a small model's commonest way to be wrong.
    said = [
        own
        for start, end in split_sentences(reference[:4000])
        if (own := _PREDICATE.match(reference[start:end]))
    ]
    if subject := _PREDICATE.match(text):
        named = set(terms(subject[1]))
        others = [
            own
            for own in said
            if terms(own[1]) and named and not named & set(terms(own[0])) and own[2] not in text
        ]
        yield from [(f"{subject[1]} ⟦{chance.choice(others)[2]}⟧", False)] * 2 if others else []
    if verb := _VERB.match(text):
        yield f"{verb[0]}⟦not⟧ {text[verb.end() :]}", True
    if denial := re.search(r"(?<=\b(?:is|as|re|an|ll) )(?:not|never) (?!only)(\w+)", text):
        yield put(denial, denial[1]), True
    if opposed := [
        word for word in re.finditer(r"\b[a-z]+\b", text) if word[0] in _OPPOSITE and word[0] in reference
    ]:
        yield put(word := chance.choice(opposed), _OPPOSITE[word[0]]), True
    if (
        (tail := _TAIL.search(stranger))
        and text.endswith(".")
        and not set(terms(tail[0])) <= set(terms(reference))
    ):
        yield f"{text[:-1]}⟦{tail[0]}⟧.", False
    if (
        len(nouns := sorted(set(re.findall(r"(?<=\bthe )[a-z]{5,}", reference)) - FUNCTION_WORDS)) > 2
        and chance.random() < 0.3
    ):
        yield f"⟦{chance.choice(_VAGUE).format(*chance.sample(nouns, 3))}⟧", False
    if text.endswith("。") and stranger not in reference:
        clause = re.split("[，。]", stranger)[-2] if stranger.endswith("。") else stranger
        yield f"{text[:-1]}，⟦{clause}⟧。", False
        if verb := re.search("(?<![不没但于还或])[是有]", text):
            yield put(verb, {"是": "不是", "有": "没有"}[verb[0]]), True
        if len(clause) > 5 and len(text) > 16:
            start = chance.randrange(4, len(text) - 6)
            yield f"{text[:start]}⟦{clause[-4:]}⟧{text[start + 4 :]}", None  # pyright: ignore


def short_answers(chance: Random, rows: Sequence[Row]) -> Iterator[Example]:
    """A wrong one is mostly something else that the passage names."""
    for row in rows:
        if row["answers"] and len(answer := row["answers"][0]) < 50:
            context = row["context"] if isinstance(row["context"], str) else "\n\n".join(row["context"])
            others = (_NUMBER if answer[0].isdigit() else _NAME).findall(context) + chance.choice(rows)[
                "answers"
            ][:1]
            others = [
                own for own in others if not any(contains(a, own) or contains(own, a) for a in row["answers"])
            ]
            form = chance.choice(["{}.", "{}", "It is {}.", "The answer is {}."])
            for text in (answer, *(f"⟦{own}⟧" for own in chance.sample(others, min(len(others), 1)))):
                yield made(
                    "short", form.format(text), context, True, question=row["question"], lead=row["question"]
                )
