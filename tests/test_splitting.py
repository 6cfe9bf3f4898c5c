import pytest
from hypothesis import given
from hypothesis import strategies as st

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
