"""Rewrite a sentence so that it can be checked without the text around it."""

import re
from collections.abc import Iterator, Sequence

from .clauses import VERB
from .sentences import CITATION, LIST_MARKER
from .words import PARTICULAR, terms

_MARKUP = re.compile(
    rf"\*\*|__|`|(?<![a-z]m)(?: ?{CITATION}(?:\([^()\s]*\))?)+| ?[(\[](?i:sources?|ref|see):[^()\]]{{1,80}}[)\]]"
)
_LINK = re.compile(r"\[([^\[\]]{1,200})\]\([^()\s]{1,500}\)")
_SOURCE = r"(?:the )?(?:given |provided |above )?(?:passages?|documents?|text|context|information|sources?)"
_NUMBERED = r"(?: \d(?:(?:,? and |, ?| & )(?:passage )?\d)*)?(?: provided| given)?"
_SAYS = r"(?:state|say|mention|suggest|note|explain|indicate|emphasi[sz]e|report)s?"
# How an answer cites its sources is no part of what it claims.
_ATTRIBUTION = re.compile(
    rf"\s*[(\[](?:see |from |source: |as \w+ in )?{_SOURCE}{_NUMBERED}[)\]]"
    rf"|,? ?\b(?:based on|according to|as (?:\w+ed|per)(?: in| by)?) {_SOURCE}{_NUMBERED}"
    rf"(?: in {_SOURCE}{_NUMBERED})?(?:,|(?=[.:]))"
    rf"|(?:^|(?<=[:,] )){_SOURCE}{_NUMBERED} (?:also )?{_SAYS} that "
    rf"|\bas {_SOURCE}{_NUMBERED} {_SAYS}, "
    r"|^passage \d+:",
    re.IGNORECASE,
)
_CONNECTIVE = re.compile(
    r"^(?:however|additionally|in addition|furthermore|moreover|overall|therefore|also|finally|thus|"
    r"in (?:summary|conclusion|short|contrast|fact)|for (?:example|instance)|on the other hand|"
    r"sure|certainly|of course|well)[,!] ?|^step \d+[:.] ?",
    re.IGNORECASE,
)
_PRONOUN = re.compile(
    r"^(?:(?P<subject>He|She|They|It(?! (?:is|was|'s) (?:\w+ ){1,2}(?:to|that)\b))|His|Her|Its|Their)\b(?!['’])"
    r"|(?<=[,\d] )(?P<later>he|she)\b(?!['’])"
)
_OPENING_NAME = re.compile(
    r"(?:The )?[A-Z][\w.'-]*(?: (?:of |de |van |von )?[A-Z][\w.'-]*)*(?= \(| is | was )"
)
# Up to the first verb, or all of a title.
_HEAD = re.compile(
    rf"(?:(?:In|On|At|As|After|Before|During|From|Since|By|When|While)\b[^,]{{0,120}}, )?(?P<head>.{{0,200}}?)(?: {VERB}|$)"
)
_GENDERS = {"he": "he", "his": "he", "she": "she", "her": "she", "it": "it", "its": "it"}


def plain(sentence: str) -> str:
    """The sentence without list markers, emphasis, citations and linking words."""
    text = " ".join(sentence.split())
    if marker := LIST_MARKER.match(text):
        text = text[marker.end() :]
    text = _ATTRIBUTION.sub("", _LINK.sub(r"\1", _MARKUP.sub("", text))).strip()
    text = _CONNECTIVE.sub("", text)
    return text[:1].upper() + text[1:]


def subject_of(topic: str, question: str, opening: str) -> str:
    """Whom pronouns stand for: the topic, or else the name that the text opens with.

    A topic that neither the question nor the opening mentions is only a label, such as an id.
    """
    name = re.sub(r"\s*\(.*\)$", "", topic.replace("_", " "))
    if any(map(str.isalpha, name)) and set(terms(name)) & set(terms(f"{question} {opening}")):
        return name
    match = _OPENING_NAME.match(opening)
    return match[0] if match and terms(match[0]) else ""


def referents(sentences: Sequence[str], subject: str) -> Iterator[str]:
    """For each plain sentence of a text: whom its pronoun stands for, or "" if that is in doubt. Without one, `subject`.

    A wrong guess would put words in the text's mouth, and retrieved passages are on many subjects.
    """
    pronouns = list(map(_PRONOUN.search, sentences))
    if not any(pronouns):
        yield from [subject] * len(sentences)
        return
    referent, gender, is_fresh = subject, None, True
    for sentence, pronoun in zip(sentences, pronouns, strict=True):
        if not (pronoun and pronoun.start() == 0):
            named = _named_first(sentence[: pronoun.start()] if pronoun else sentence, referent, subject)
            is_fresh = named is not None or bool(pronoun) and is_fresh
            if named is not None:
                referent, gender = named, gender if named == referent else None
        if pronoun is None:
            yield subject
            continue
        own = _GENDERS.get(pronoun[0].lower(), "they")
        # "It" and "they" may stand for anything that the last sentence was about.
        is_fresh = gender in (None, own) and (is_fresh or own in ("he", "she"))
        gender = own if is_fresh else gender
        yield referent * is_fresh


def _named_first(sentence: str, *known: str) -> str | None:
    """Whom the sentence is about: one who is known or whom it introduces, "" for another, None if it names nobody."""
    head = match["head"] if (match := _HEAD.match(sentence)) else ""
    names = {term for name in PARTICULAR.findall(head) if not name[0].isdigit() for term in terms(name)}
    for name in known:
        if (wanted := set(terms(name))) and (names and names <= wanted or wanted <= set(terms(head))):
            return name
    if not names:
        return None
    return match[0] if (match := _OPENING_NAME.match(sentence)) else ""


def resolve(sentence: str, subject: str) -> str:
    """Put the subject in place of the pronoun that leads the sentence."""
    match = _PRONOUN.search(sentence) if subject else None
    if match is None or set(terms(subject)) & set(terms(sentence[: match.start()])):
        return sentence
    name = subject if match["subject"] or match["later"] else f"{subject}'s"
    return sentence[: match.start()] + name + sentence[match.end() :]
