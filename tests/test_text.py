"""Values, passages and a sentence's place: what the checker is shown."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from factloom.annotators.grounded.reading import reading_of
from factloom.annotators.units import sentences_of
from factloom.text.context import Place, Statement, places, statements
from factloom.text.language import language_of
from factloom.text.numbers import quantities
from factloom.text.passages import passages
from factloom.text.reference import Reference
from factloom.text.sentences import split_sentences
from factloom.text.standalone import plain, resolve
from factloom.text.words import carried_over


@pytest.mark.parametrize(
    ("claimed", "given_", "holds"),
    [
        ("2.5 km", "2,500 metres", True),
        ("2.5 km", "2.5 miles", False),
        ("about 24 miles", "39 km", True),
        ("over 30 km", "39 km", True),
        ("over 40 km", "39 km", False),
        ("over 30", "1932", False),
        ("between 30 and 40 km", "39 km", True),
        ("$3.2M", "3,200,000 dollars", True),
        ("€40", "$40", False),
        ("3.1 million", "3,141,000", True),
        ("3.1 billion", "3,141,000", False),
        ("two hundred and six", "206", True),
        ("three weeks", "21 days", True),
        ("half an hour", "30 minutes", True),
        ("a year", "12 months", True),
        ("five pounds", "2.27 kg", True),
        ("8 PM", "20:0", True),
        ("8 AM", "20:0", False),
        ("212 °F", "100 °C", True),
        ("-5 °C", "5 °C", False),
        ("the 19th century", "1874", True),
        ("the 1980s", "1991", False),
        ("1995", "1990–95", True),
        ("三万五千人", "3.5万人", True),
        ("一九八四年", "1984年", True),
    ],
)
def test_a_number_is_compared_as_a_value(claimed, given_, holds):
    assert all(any(map(own.holds, quantities(given_))) for own in quantities(claimed)) == holds
    assert quantities(claimed)


@given(
    st.lists(
        st.sampled_from(
            [*"019.,:-$ %万十一a", "half a", " million", "ſix", "K", "th century", " pm", "İ", "٣", "²"]
        )
    ).map("".join)
    | st.text()
)
def test_any_text_gives_quantities_and_passages(text):
    assert all(own.low <= own.high or "between" in text for own in quantities(text))
    assert all(isinstance(read, str) for _, read in passages(text))


PLANS = [
    {"name": "Basic", "monthlyPrice": 5, "trial": True},
    {"name": "Pro", "monthlyPrice": 9, "trial": None},
]


@pytest.mark.parametrize(
    "reference",
    [
        json.dumps(PLANS, indent=2),
        "\n".join(map(json.dumps, PLANS)),
        "| name | monthly price | trial |\n|---|---|---|\n| Basic | 5 | yes |\n| Pro | 9 | not known |",
        "name,monthly price,trial\nBasic,5,yes\nPro,9,not known",
        "name\tmonthly price\ttrial\nBasic\t5\tyes\nPro\t9\tnot known",
    ],
)
def test_records_and_tables_become_rows_under_their_names(reference):
    assert [read for _, read in passages(reference)] == [
        "name: Basic; monthly price: 5; trial: yes.",
        "name: Pro; monthly price: 9; trial: not known.",
    ]


def test_a_listed_passage_keeps_its_heading():
    assert list(passages("Not covered:\n- Theft\n\nIt is cheap."))[1:] == [
        ("- Theft", "Not covered: Theft"),
        ("It is cheap.",) * 2,
    ]


def test_each_sentence_has_its_place():
    expected = {
        "1962.": Place("When did it open?"),
        "It was rebuilt after a fire in the old town.": Place("1962."),
        "## Prices": Place(is_frame=True),
        "- Adults: $5": Place("Prices:"),
        "| Day | Opens |": Place(is_frame=True),
        "| Monday | 9 am |": Place("| Day | Opens |"),
        "Trams stop outside the main gate every ten minutes.": Place(),
        "So the answer to your question is the spring of 1962.": Place("When did it open?"),
    }
    assert list(
        places(list(expected), "I am curious. When did it open? Be brief.", [""] * len(expected))
    ) == list(expected.values())
    assert statements("| Monday | 9 am |", "| Day | Opens |")[0].text == "Day: Monday; Opens: 9 am."


def test_a_request_leads_although_an_instruction_follows_it():
    (place,) = places(["She won."], "Tell me about Anna Berg. Be brief.", ["Anna Berg"])
    assert place.lead == "Tell me about Anna Berg."


@pytest.mark.parametrize(
    ("subject", "text", "last"),
    [
        ("Anna Berg", "She built bridges.", "Anna Berg built bridges."),
        ("Anna Berg", "Berg was a mason. The work paid well. Her son left.", "Anna Berg's son left."),
        ("Tessel", "The Tessel is a river. It floods. Its banks are low.", "Tessel's banks are low."),
        ("Tessel", "The Tessel is a river.\n\nAnna Berg was a mason. She left.", "Anna Berg left."),
        ("Tessel", "The Tessel is a river. Berg crossed it. In 1932, she left.", "In 1932, she left."),
        ("Tessel", "The Tessel is a river. It floods. He left.", "He left."),
        ("Anna Berg", "Anna Berg was a mason. The bridge opened late. It fell.", "It fell."),
        ("Anna Berg", "Anna Berg was a mason. She married. They left.", "They left."),
    ],
)
def test_a_pronoun_stands_for_the_subject_only_while_the_text_is_about_it(subject, text, last):
    assert Reference(text, subject).readable[-1] == last
    sentences = [text[start:end] for start, end in split_sentences(text)]
    said = sentences_of(sentences, "", f"Tell me of {subject}.", subject)[-1]
    assert resolve(said.text, said.subject) == last


@pytest.mark.parametrize(
    ("claim", "reference", "shown"),
    [
        ("It took a week.", "It took 7 days.", "It took 7 days (a week)."),
        ("It took two weeks.", "It took two tries.", "It took two tries."),
        ("It has 12 arches.", "It has twelve arches.", "It has twelve (12) arches."),
    ],
)
def test_evidence_gains_the_claims_spelling_of_a_value_but_never_a_unit(claim, reference, shown):
    assert reading_of(Statement("", claim), Reference(reference), [0], "").premise == shown


def test_a_yes_or_no_states_its_question():
    assert [(own.text, own.denied) for own in statements("No, it isn't.", "Is it open?")] == [
        ("Is it open? Yes.", True)
    ]
    assert [own.text for own in statements("Yes, until five.", "Is it open?")] == [
        "Until five.",
        "Is it open? Yes.",
    ]
    assert [own.text for own in statements("No ships sail.", "Is it open?")] == ["No ships sail."]


@pytest.mark.parametrize(
    "mark",
    [
        "[3]",
        " [1, 2][4]",
        "[^7]",
        " [doc2]",
        "【4:0†a】",
        "²",
        " (Source: Atlas, 2019)",
        " [1](https://a.test/9)",
    ],
)
def test_a_citation_is_no_part_of_a_claim(mark):
    assert plain(f"It is 5 km² wide{mark}.") == "It is 5 km² wide."


def test_marks_carry_over_to_the_text_as_written():
    written = "- **It** is 93 km [2] long."
    assert [written[a:b] for a, b in carried_over([(7, 11)], "It is 93 km long.", written)] == ["93 km"]


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("佢係北京大學嘅學生。", "zh"),
        ("该片由Warner Bros.于1999年发行。", "zh"),
        ("東京は日本の首都です。", "ja"),
    ],
)
def test_chinese_is_told_by_its_script(text, language):
    assert language_of(text) == language


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["", "over ", "about "]),
            st.integers(-40, 120),
            st.sampled_from(["", " km", " miles", " °C", " °F", " pounds", " kg", " pm"]),
        ),
        min_size=1,
    )
)
def test_the_index_of_amounts_finds_what_reading_every_passage_does(amounts):
    from factloom.text.numbers import Amounts, quantities

    passages = [quantities("It is {}{}{}.".format(*own)) for own in amounts]
    for amount in (own for found in passages for own in found):
        expected = {number for number, found in enumerate(passages) if any(map(amount.holds, found))}
        assert set(Amounts(passages).holding(amount)) == expected
