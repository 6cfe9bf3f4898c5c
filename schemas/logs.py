"""Chats and retrieved passages as other tools write them: OpenAI, ShareGPT, ragas, LangChain and LlamaIndex."""

import json
from ast import literal_eval
from contextlib import suppress
from typing import Any

from .tables import Message, Row

# Other names of our columns, in the order in which they are tried.
ALIASES = {
    "question": ("user_input", "query", "query_str", "input"),
    "messages": ("conversations", "conversation"),
    "context": ("retrieved_contexts", "contexts", "source_documents", "source_nodes", "reference_contexts"),
}
# These hold a request, or a chain's inputs and outputs.
WRAPPERS = ("request", "body", "inputs", "outputs")
_GROUND_TRUTH, _SHORT_WORDS = ("ground_truth", "ground_truths", "reference_answer"), 5
_ROLES = {
    spelling: role
    for role, spellings in {
        "system": "system developer",
        "user": "user human",
        "assistant": "assistant ai gpt model chatbot bot function_call",
        "tool": "tool function observation",
    }.items()
    for spelling in spellings.split()
}
_TEXT_FIELDS = (
    "text",
    "page_content",
    "pageContent",
    "content",
    "passage",
    "text_resource",
    "node",
    "kwargs",
)


def is_filled(cell: Any) -> bool:
    """An empty cell is "" in a sheet, and NaN in what pandas wrote."""
    return cell not in (None, "") and cell == cell


def decoded(cell: Any) -> Any:
    """The list or object that a cell of text spells, as JSON or as pandas writes it; else the cell."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        for parse in (json.loads, literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell.strip())
    return cell


def our_columns(cells: Row, columns: dict[str, str]) -> Row:
    """A row's values under our names. `columns` gives the column of each, and one that the user set wins."""
    cells = {
        name: cell
        for name, cell in cells.items()
        if is_filled(cell) or (name, cell) == (columns["response"], "")
    }
    if not {columns["question"], columns["messages"]} & cells.keys():
        for inner in (decoded(cells.get(name)) for name in WRAPPERS):
            cells = (inner if isinstance(inner, dict) else {}) | cells
    chosen = {name: column for name, column in columns.items() if column != name}
    free = {name: cell for name, cell in cells.items() if name not in chosen.values() and cell is not None}
    given = {name: cells[column] for name, column in chosen.items() if column in cells}
    for name in columns.keys() - chosen.keys():
        if found := [free[own] for own in (name, *ALIASES.get(name, ())) if own in free]:
            given[name] = found[0]
    if "messages" not in given and isinstance(turns := decoded(given.get("question")), list):
        with suppress(ValueError):
            given["messages"], given["question"] = messages(turns), ""
    if "messages" not in given and (history := decoded(free.get("chat_history"))) and given.get("question"):
        given["messages"] = [*messages(history), {"role": "user", "content": given["question"]}]
    if "context" in given or "messages" in given:
        given = _logged_response(free, given) | _ground_truth(free) | given
        if "retrieved_contexts" in free and "reference" not in chosen:
            given.pop("reference", None)  # In ragas that is the right answer, which the model was not shown.
    if "score" in free and "response" in given:
        given.setdefault("scores", free["score"])
    if isinstance(reply := given.get("response"), dict):
        given["response"] = _reply(reply)
    return given


def _logged_response(cells: Row, given: Row) -> Row:
    if "response" in given or "responses" in given:
        return {}
    by_a_tool = {
        "contexts",
        "source_documents",
        "source_nodes",
        "input",
        "query",
        "chat_history",
    } & cells.keys()
    if "answer" in cells and not (
        by_a_tool or "answers" in given or "page_content" in str(given.get("context"))
    ):
        raise ValueError(
            "its `answer` may be the right answer or a model's. Set ingest.columns.answers=answer for the first, "
            "or ingest.columns.response=answer for the second"
        )
    if "choices" in cells:
        return {"response": {"choices": decoded(cells["choices"])}}
    return next(({"response": cells[name]} for name in ("answer", "result", "output") if name in cells), {})


def _ground_truth(cells: Row) -> Row:
    """Only short ones are accepted answers: no response repeats a whole sentence."""
    for name in (*_GROUND_TRUTH, *["reference"] * ("retrieved_contexts" in cells)):
        truths = accepted(cells[name]) if name in cells else []
        if short := [truth for truth in truths if is_short(truth)]:
            return {"answers": short}
    return {}


def is_short(truth: Any) -> bool:
    return len(str(truth).split()) <= _SHORT_WORDS


def _reply(reply: Row) -> Any:
    if isinstance(choices := reply.get("choices"), list) and choices and isinstance(choices[0], dict):
        return _turn(choices[0].get("message"))["content"]
    inner = reply.get("body") or reply.get("response") or reply.get("message")
    return (
        _reply(inner) if isinstance(inner, dict) else inner or _turn({"role": "assistant"} | reply)["content"]
    )


def accepted(cell: Any) -> list[Any]:
    """Also one answer alone, or SQuAD's object."""
    value = decoded(cell)
    value = value.get("text", []) if isinstance(value, dict) else value
    listed = value if isinstance(value, list) else [value]
    return [own.get("text") if isinstance(own, dict) else own for own in listed if is_filled(own)]


def messages(cell: Any) -> list[Message]:
    if not isinstance(turns := decoded(cell), list):
        raise ValueError('expected a list of turns, such as [{"role": "user", "content": "Hello"}]')
    found = []
    for turn in turns:
        if isinstance(turn, list | tuple) and len(turn) == 2:
            # LangChain writes both (role, text) and (question, answer).
            both = [turn] if str(turn[0]).lower() in _ROLES else zip(("user", "assistant"), turn, strict=True)
            found += [_turn({"role": role, "content": text}) for role, text in both]
        else:
            found.append(_turn(turn))
    return found


def _turn(turn: Any) -> Message:
    if not isinstance(turn, dict):
        raise ValueError(f"expected a turn with a role and content, found {str(turn)[:60]!r}")
    fields = {
        name: own for name, own in (turn.get("kwargs") or turn.get("data") or turn).items() if own is not None
    }
    role = turn.get("role") or turn.get("from") or (turn["id"][-1] if turn.get("lc") else turn.get("type"))
    if not (known := _ROLES.get(str(role).lower().removesuffix("chunk").removesuffix("message"))):
        raise ValueError(f"a turn's role is system, user, assistant or tool, and one is {role!r}")
    content = next((fields[name] for name in ("content", "value", "blocks", "refusal") if name in fields), "")
    calls = [_as_json(call.get("function") or call) for call in fields.get("tool_calls") or []]
    return {"role": known, "content": "\n".join(filter(None, [_content(content, known), *calls]))}


def _content(content: Any, role: str) -> str:
    if not isinstance(content, list):
        return _as_json(content) if isinstance(content, dict) else str(content)
    texts = [own.get("text", own.get("refusal")) if isinstance(own, dict) else str(own) for own in content]
    if None in texts and role != "tool":
        raise ValueError("a turn holds an image, a sound or a file, and only text can be checked")
    return _as_json(content) if None in texts else "\n".join(map(str, texts))


def passages(cell: Any) -> list[str]:
    """Each as the model is shown it: under its title, if it has one. A record without text stays JSON."""
    listed = decoded(cell)
    return [own for own in map(_passage, listed if isinstance(listed, list) else [cell]) if own.strip()]


def _passage(passage: Any) -> str:
    if not isinstance(passage, dict):
        return "" if passage is None else passage if isinstance(passage, str) else _as_json(passage)
    if not (texts := [passage[name] for name in _TEXT_FIELDS if passage.get(name) is not None]):
        return _as_json(passage)
    about = passage.get("metadata")
    title, text = passage.get("title") or isinstance(about, dict) and about.get("title"), _passage(texts[0])
    return f"{title}\n{text}" if title and text else text


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
