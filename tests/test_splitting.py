import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import PROJECT

from factloom.annotators.units import units
from factloom.text.claims import split_claims
from factloom.text.clauses import split_clauses
from factloom.text.sentences import is_complete, split_sentences

PIECES = [
    *'aZ9 \n\r.!?,;-*()"。',
    "Mr. ",
    "He was born here",
    " and died there today",
    ", but she left town",
    "1. ",
]
TEXTS = st.text() | st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. Smith met Dr. Lee, e.g. on Monday.", " They talked."],
        ["J. R. R. Tolkien wrote it.", " It weighs 3.5 kg."],
        ["He moved to the U.S.", " He stayed in the U.S. Army."],
        ["# Life", "\n1. She was born.", "\n2. She left", "\n- A third point"],
        ['She said "Go."', " He went!", " Why?"],
        ["Gen. Ortiz met Acme Inc. staff on Jan. 5.", " Was it No. 7?", " No.", " It was No. 8."],
        ["It holds 2 lb. of salt, sugar, etc.", " Refill it at 7 p.m.", " Staff will help."],
        ["It sank in 1901 [2].", " Nobody knew.[^3]", " Divers found it.【4】", " Really."],
        [
            "Call `os.path.join()`. ",
            "See example.com/a.B now.",
            "\n```py\nx = 1. Y = 2\n\nz()\n```",
            "\nDone.",
        ],
        ["| Town | Founded |", "\n| St. Ives | 1204. Maybe |"],
        ["Name: Ada", "\nborn: 1815", "\nPlace: London"],
        ["The sign reads “Stop. Look.” in red (see p. 4. It is old).", " We left... and came back."],
        ["The old harbour wall was repaired after the great storm by\nJonas Weiss.", "\nIt stands."],
        ["他说：“走吧。下雨了。”", "我们走了!", "天黑了。"],
        ["A line that was\nwrapped goes on."],
        ["长城很长。", "它在中国！", "他说：“是的。”", "对吗？"],
    ],
)
def test_sentences_split_as_a_reader_would(sentences):
    text = "".join(sentences)
    assert [text[start:end] for start, end in split_sentences(text)] == [s.strip() for s in sentences]


@given(TEXTS, st.booleans())
def test_spans_are_ordered_and_lose_no_letter(text, clauses):
    spans = [(start, end) for start, end, _ in units(text, split_sentences(text), clauses)]
    edges = [edge for span in spans for edge in span]
    assert edges == sorted(edges)
    assert all(start < end for start, end in spans)
    kept = "".join(text[start:end] for start, end in spans)
    assert list(filter(str.isalnum, kept)) == list(filter(str.isalnum, text))


@pytest.mark.parametrize(
    ("sentence", "whole"),
    [
        ("It opened in 1932.", True),
        ("It is 3.", False),
        ("It was built by Dr.", False),
        ("It is", False),
        ("2.", False),
    ],
)
def test_a_cut_off_sentence_is_told_from_a_whole_one(sentence, whole):
    assert is_complete(sentence) == whole


@pytest.mark.parametrize(
    ("sentence", "statements"),
    [
        (
            "Berg was born in Oslo in 1900 and built the first bridge.",
            ["Berg was born in Oslo in 1900.", "Berg built the first bridge."],
        ),
        (
            "It rises in the Korr Hills, but the town lies on a lake.",
            ["It rises in the Korr Hills.", "The town lies on a lake."],
        ),
        (
            "She married Karl Moser, who rebuilt and painted bridges.",
            ["She married Karl Moser.", "Karl Moser rebuilt and painted bridges."],
        ),
        ("She wrote and directed the film.", None),
        ("If it rains for days and floods the town, they leave.", None),
        ('He sang "I was lost and found my way home".', None),
    ],
)
def test_clauses_stand_on_their_own(sentence, statements):
    assert [clause.statement for clause in split_clauses(sentence)] == (statements or [sentence])


@pytest.mark.parametrize(
    ("sentence", "claims"),
    [
        ("He was mayor from 1990 - 1995.", ["Moser was mayor from 1990 - 1995."]),
        (
            "Moser (1901–1980) was a Swiss engineer and painter.",
            [
                "Moser was a Swiss engineer.",
                "Moser was a Swiss painter.",
                "Moser was born in 1901.",
                "Moser died in 1980.",
            ],
        ),
        (
            "He was born on May 3, 1901, in Bern.",
            ["Moser was born on May 3, 1901.", "Moser was born in Bern."],
        ),
    ],
)
def test_claims_stand_on_their_own(sentence, claims):
    assert split_claims(sentence, "Moser") == claims


HARD = [json.loads(line) for line in (PROJECT / "tests/hard/sentences.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", HARD, ids=lambda case: case["text"][:20])
def test_hard_texts(case):
    assert [case["text"][start:end] for start, end in split_sentences(case["text"])] == case["sentences"]


@pytest.mark.parametrize("unit", [".", "! ", "(", '"a', "[1]", "a.", "。", "`", "|", "\n", "*"])
def test_long_runs_of_punctuation_are_split_whole(unit):
    text = f"It starts {unit * 100_000} and ends."
    spans = split_sentences(text)
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
