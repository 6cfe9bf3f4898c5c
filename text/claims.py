"""The fast splitter: self-contained claims from an English sentence, by rule."""

import re
from collections.abc import Iterator

from .clauses import as_sentence, split_clauses, subject_before_verb
from .standalone import resolve

_DATE = r"(?:\d{1,2} )?(?:[A-Z][a-z]+ (?:\d{1,2}(?:st|nd|rd|th)?,? )?)?\d{4}"
_LIFE = re.compile(
    rf" \((?:born (?:on )?(?P<born>{_DATE})|(?P<from>{_DATE}) ?[-–] ?(?P<to>{_DATE}))\)(?= (?:is|was) )"
)
_WHEN_AND_WHERE = re.compile(
    rf"(?P<head>.* (?:born|died))(?: (?P<when>(?:on|in) {_DATE}),? (?P<where>(?:in|at) [A-Z].*)"
    rf"| (?P<place>(?:in|at) [A-Z].*?),? (?P<date>(?:on|in) {_DATE}))\."
)
_ITEM = r"(?:\"[^\"]+\"(?: \(\d{4}\))?|(?!and )[\w'’-]+(?: (?!and |in |for |who |from |with |known )[\w'’-]+){0,4})"
_LIST = re.compile(
    rf"(?P<head>.*?(?: (?:is|was) an? (?:[A-Z]\w+ )*|,? (?:including|such as) ))"
    rf"(?P<items>{_ITEM}(?:,? (?:and )?(?<![\w] ){_ITEM})*,? and {_ITEM})\."
)
_BETWEEN_ITEMS = re.compile(r'(?:, and |, | and )(?=(?:[^"]*"[^"]*")*[^"]*$)')
_KNOWN_FOR = re.compile(r",? (?=(?:best |widely |well[ -])?known (?:for|as) )")
_LONGEST = 600


def split_claims(sentence: str, subject: str) -> list[str]:
    """`sentence` is free of markup. `subject` is whom its pronouns stand for, if that is known."""
    if len(sentence) > _LONGEST:
        return [resolve(sentence, subject)]
    claims = (
        as_sentence(part)
        for clause in split_clauses(sentence)
        for part in _parts(resolve(clause.statement, subject))
    )
    return list(dict.fromkeys(claims))


def _parts(claim: str) -> Iterator[str]:
    subject = subject_before_verb(claim)
    if subject and (life := _LIFE.search(claim)):
        yield from _parts(claim[: life.start()] + claim[life.end() :])
        for verb, date in (("was born", life["born"] or life["from"]), ("died", life["to"])):
            if date:
                yield f"{subject} {verb} {'on' if re.search(r'(?<![0-9])[0-9]{1,2}(?![0-9])', date) else 'in'} {date}"
    elif both := _WHEN_AND_WHERE.fullmatch(claim):
        yield from (f"{both['head']} {part}" for part in both.groups()[1:] if part)
    elif (copula := re.search(r" (is|was) an? ", claim)) and (
        known := _KNOWN_FOR.search(claim, copula.end())
    ):
        yield from _parts(as_sentence(claim[: known.start()]))
        yield from _parts(f"{subject or claim[: copula.start()]} {copula[1]} {claim[known.end() :]}")
    elif listed := _LIST.fullmatch(claim):
        yield from (listed["head"] + item for item in _BETWEEN_ITEMS.split(listed["items"]))
    else:
        yield claim
