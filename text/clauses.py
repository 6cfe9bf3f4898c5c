"""Cut an English sentence into clauses, each with a form that stands on its own. By rule: no model loads."""

import re
from typing import NamedTuple

from .sentences import LIST_MARKER
from .words import terms

_IRREGULAR = (
    "is|are|was|were|has|have|had|does|did|can|could|will|would|may|became|becomes|began|begins|won|wrote|led|"
    "made|makes|took|takes|went|grew|got|gave|gives|held|holds|left|lost|met|ran|runs|rose|sold|spent|taught|"
    "built|came|fell|fought|found|drew|sang|saw|kept|brought|lies|stands|flows|remains|serves|includes|"
    "contains|consists|covers|lives|plays|works|uses|provides|produces|helps|reaches|connects|passes|"
    "rises|falls|grows|comes|goes|sits|spans|stretches|eats|teaches|writes|owns|offers|attracts|rebuilt|flew"
)
VERB = rf"(?:(?:also|later|then|now|still|never|often|first|[a-z]+ly) )?(?:{_IRREGULAR}|[a-z]{{2,}}(?<!e)ed(?<!hundred))\b"
_FIRST_VERB = re.compile(rf" (?={VERB})")
_OWN_SUBJECT = (
    rf"(?:he|she|it|they|there|(?:his|her|its|their|the) \w+(?: \w+)?|[A-Z]\w+(?: [A-Z]\w+)*) {VERB}"
)
_JOINT = re.compile(
    rf"(?P<whole>; |, (?:and|but|while|although|whereas) (?={_OWN_SUBJECT})"
    rf"| (?:and|but) (?=(?:he|she|it|they) {VERB})|, where (?=(?:he|she|it|they) {VERB}))"
    rf"|(?P<predicate>,? (?:and|but) (?={VERB}))"
    rf"|(?P<relative>,? who (?={VERB})|, which (?={VERB}))"
)
_INTRODUCTION = re.compile(r"(?:In|On|At|After|Before|During|From|Since|By|As|Throughout|Today)\b[^,]*, ")
# What follows these is supposed or denied, not stated, so a part of it is no claim.
_NOT_ASSERTED = re.compile(r"\b(?:if|unless|whether|either|neither|that|when|because)\b", re.IGNORECASE)
_ENCLOSED = re.compile(r'\([^)]*\)|"[^"]*"|“[^”]*”')
_LAST_NAME = re.compile(r"(?:the )?[A-Z][\w'’-]*(?: (?:of )?[A-Z][\w'’-]*)*$")
_DESCRIPTION = re.compile(r" (?:is|was) (?:an?|one of) [^,]*(?:, (?:and )?[a-z -]+)*$")


class Clause(NamedTuple):
    start: int
    end: int
    statement: str


def split_clauses(sentence: str) -> list[Clause]:
    """The clauses cover the sentence, in order. A joint whose subject is in doubt is not cut."""
    # Nothing is cut inside brackets or quotation marks.
    masked = _ENCLOSED.sub(lambda match: "_" * len(match[0]), sentence)
    marker = LIST_MARKER.match(sentence)
    clauses: list[Clause] = []
    start, body, lead = 0, marker.end() if marker else 0, ""
    for joint in _JOINT.finditer(masked):
        left = lead + sentence[body : joint.start()]
        hidden = _ENCLOSED.sub(lambda match: "_" * len(match[0]), left)
        subject = subject_before_verb(left)
        if not subject or _NOT_ASSERTED.search(hidden) or len(terms(sentence[joint.end() :])) < 2:
            continue
        if len(terms(left)) - len(terms(subject)) < 2:
            continue  # "She wrote and directed the film."
        if joint["predicate"] and re.search(r"\b(?:who|which)\b", hidden):
            continue  # It may go on about either.
        if joint["relative"]:
            named = _LAST_NAME.search(left)
            if _DESCRIPTION.search(hidden) and not named:
                pass  # "Curie was a physicist who…" goes on about Curie.
            elif named and joint[0].startswith(","):
                subject = named[0]
            else:
                continue
        end = joint.start() + (joint[0][0] in ",;")
        clauses.append(Clause(start, end, as_sentence(left)))
        start, body, lead = end + 1, joint.end(), "" if joint["whole"] else f"{subject} "
    if not clauses:
        return [Clause(0, len(sentence), sentence)]
    return [*clauses, Clause(start, len(sentence), as_sentence(lead + sentence[body:]))]


def subject_before_verb(clause: str) -> str:
    """The words before the first verb, without an introduction such as "In 1905," or an aside."""
    introduction = _INTRODUCTION.match(clause)
    body = re.sub(r" \([^)]*\)", "", clause[introduction.end() if introduction else 0 :])
    verb = _FIRST_VERB.search(body)
    subject = body[: verb.start()].split(",")[0] if verb else ""
    return subject if len(subject.split()) <= 8 else ""


def as_sentence(text: str) -> str:
    text = text.strip(" ,;")
    return text[:1].upper() + text[1:] + ("" if text.rstrip("\"”')").endswith((".", "!", "?")) else ".")
