"""Recognise an answer that declines to answer."""

import re

_DECLINES = re.compile(
    r"\bI(?:'m| am) (?:\w+ )?(?:sorry|afraid|unable|not (?:able|sure|aware|familiar|certain))"
    r"|\bI (?:really |simply |must )?(?:apologi[sz]e|cannot|can't|can not|won't|couldn't|could not|was unable)"
    r"|\bI (?:do not|don't) (?:know|have|possess)|\bI have no\b|\bI've never heard"
    r"|\bas an? (?:AI|language model|assistant)\b|\b(?:unable|not possible) to (?:answer|provide|determine|say)"
    r"|\bthere is (?:no|not enough|insufficient) (?:\w+ )?information"
    r"|抱歉|对不起|我(?:不知道|不清楚|无法|不能|没有.{0,8}信息)",
    re.IGNORECASE,
)
_QUOTED = re.compile(r'"[^"]*"|“[^”]*”')


def declines(sentence: str) -> bool:
    # A song called "I Can't Help Myself" declines nothing.
    return bool(_DECLINES.search(_QUOTED.sub("", sentence.replace("’", "'"))))
