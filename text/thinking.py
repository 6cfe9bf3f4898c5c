"""Where a model's thinking ends and its answer begins, as each family marks that."""

# The marks that open a block, and the one after which the answer comes: Qwen and DeepSeek, Mistral, gpt-oss, Gemma.
_FORMS = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",
    "<|channel|>": "<|channel|>final<|message|>",
    "<|channel>": "<channel|>",
}
# The special tokens that those marks are made of, which a response's text has to keep.
MARK_TOKENS = frozenset({*_FORMS, *_FORMS.values(), "<|message|>", "<|start|>", "<|end|>", "<|constrain|>"})


def answer_start(text: str, in_thinking: bool = False) -> int:
    """The length of the text, if its thinking never ends. `in_thinking` says that the prompt had opened a block."""
    for closing in _FORMS.values():
        if (at := text.find(closing)) >= 0:
            return at + len(closing)
    return len(text) if in_thinking or text.lstrip().startswith(tuple(_FORMS)) else 0


def left_open(prompt: str) -> str:
    """The mark that closes the block which this rendered prompt has opened, if it has."""
    return next((closing for opening, closing in _FORMS.items() if prompt.rstrip().endswith(opening)), "")
