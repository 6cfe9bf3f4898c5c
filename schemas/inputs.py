"""One row of a user's input."""

import re
import unicodedata
from datetime import date
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from . import logs
from .tables import Message

MAX_REFERENCE = 5_000_000
MAX_RESPONSE = 200_000
MAX_QUESTION = 200_000
MAX_RESPONSES = 1_000


def prompt_for(question: str, system: str | None) -> list[Message]:
    """For what reads a user's file. Later stages read `questions.prompt`."""
    return [
        *([{"role": "system", "content": system}] if system else []),
        {"role": "user", "content": question},
    ]


def _as_text(value: Any) -> Any:
    """Spreadsheets turn a topic such as 1984 into a number, and Windows adds carriage returns."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int | float | date):
        return str(value)
    return re.sub(r"\r\n?", "\n", value) if isinstance(value, str) else value


def _as_plain(value: Any) -> Any:
    """One spelling for accents and spaces, so that an editor's habits do not make a new question."""
    text = _as_text(value)
    return unicodedata.normalize("NFC", text).replace("\xa0", " ") if isinstance(text, str) else text


def _as_list(value: Any) -> Any:
    if not isinstance(listed := logs.decoded(value), str):
        return listed
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", listed := listed.strip()):
        raise ValueError(
            f"the comma in {listed} may mark decimals or thousands; write it with a point, or without"
        )
    if not re.fullmatch(r"[-+]?\d*[.,]?\d+(?:[eE][-+]?\d+)?", listed):
        raise ValueError(
            f'{listed[:30]!r} is neither a number nor a list, which a cell holds as JSON, such as ["a", "b"]'
        )
    return float(listed.replace(",", "."))


def _as_chat(value: Any) -> list[Message]:
    return [turn | {"content": _as_text(turn["content"])} for turn in logs.messages(value)]


def _joined(value: Any) -> Any:
    is_passages = isinstance(value, list) and all(isinstance(part, str) for part in value)
    return _as_plain("\n\n".join(value) if is_passages else value)


Text = BeforeValidator(_as_text)
Listed = BeforeValidator(_as_list)
Plain = Annotated[str, BeforeValidator(_as_plain)]
ResponseText = Annotated[str, Field(max_length=MAX_RESPONSE), Text]


class InputRow(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    question: Annotated[str, Field(max_length=MAX_QUESTION), BeforeValidator(_as_plain)] = ""
    topic: Annotated[str, Field(max_length=MAX_QUESTION), BeforeValidator(_as_plain)] = ""
    reference: Annotated[str, Field(max_length=MAX_REFERENCE), BeforeValidator(_joined)] = ""
    messages: Annotated[list[Message], BeforeValidator(_as_chat)] = []
    context: Annotated[list[Plain], BeforeValidator(logs.passages)] | None = None
    answers: Annotated[list[Plain], BeforeValidator(logs.accepted)] | None = None
    system: Annotated[str, Field(max_length=MAX_QUESTION), Text] = ""
    id: Annotated[str, Field(max_length=MAX_QUESTION), Text] | None = None
    response: ResponseText | None = None
    responses: Annotated[list[ResponseText], Field(max_length=MAX_RESPONSES), Listed] = []
    scores: Annotated[list[float] | float | None, Listed] = None
    votes: Annotated[list[list[float]] | list[float] | None, Listed] = None

    @model_validator(mode="after")
    def _chat_awaits_an_answer(self) -> Self:
        if (
            sum(map(len, [*(self.context or []), *(turn["content"] for turn in self.messages)]))
            > MAX_REFERENCE
        ):
            raise ValueError(f"its chat and context have over {MAX_REFERENCE:,} characters")
        if self.messages and self.messages[-1]["role"] == "assistant":
            *self.messages, last = self.messages
            if len(last["content"]) > MAX_RESPONSE:
                raise ValueError(f"its last turn has over {MAX_RESPONSE:,} characters")
            if self.response not in (None, "", last["content"]):
                raise ValueError("its chat ends with an answer, and it has another in response; give one")
            self.response = last["content"]
        return self

    @model_validator(mode="after")
    def _one_for_each_response(self) -> Self:
        if self.response is not None:
            if self.responses:
                raise ValueError("it has both response and responses; give one")
            self.responses = [self.response]
        if isinstance(self.scores, int | float):
            self.scores = [self.scores]
        if self.votes and isinstance(self.votes[0], float):  # One response's ratings, or one for each.
            flat: Any = self.votes
            self.votes = [flat] if len(self.responses) == 1 else [[vote] for vote in flat]
        for name, values in (("scores", self.scores), ("votes", self.votes)):
            if values and len(values) != len(self.responses):
                raise ValueError(f"it has {len(values)} {name} for {len(self.responses)} responses")
        if self.votes and not all(self.votes):
            raise ValueError("a response has an empty list of votes")
        return self

    def provided(self) -> list[tuple[str, float | None, list[float] | None]]:
        """Each response with its score and votes. Votes without a score give their mean."""
        nothing = [None] * len(self.responses)
        scores: Any = self.scores or nothing
        votes: Any = self.votes or nothing
        return [
            (text, sum(cast) / len(cast) if score is None and cast else score, cast)
            for text, score, cast in zip(self.responses, scores, votes, strict=True)
        ]
