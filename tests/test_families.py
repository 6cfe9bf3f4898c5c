"""Each family's real chat template, which TRL ships, on a small tokenizer of its kind, and each architecture."""

from datetime import datetime
from importlib.resources import files

import numpy as np
import pytest
import torch
from support import FALSE, RIVER, TRUE, config, run_rows, table
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from factloom.engines.base import Completion
from factloom.engines.chat import ChatFormat
from factloom.engines.checkpoint import find_checkpoint
from factloom.engines.hf.language_model import LanguageModel
from factloom.schemas.errors import InputError
from factloom.schemas.sections import Model
from factloom.training.examples import AS_CHOSEN, AS_REJECTED, Example, Response, build_examples
from factloom.training.packing import Scorer

CHATML = "<|im_start|> <|im_end|>"
LLAMA = "<|start_header_id|> <|end_header_id|> <|eot_id|>"
GEMMA = "<start_of_turn> <end_of_turn>"
# By template: whether the tokenizer is SentencePiece's kind, its special tokens, and the one that ends a turn.
FAMILIES = {
    "llama3": (False, LLAMA, "<|eot_id|>"),
    "llama3_2": (False, LLAMA, "<|eot_id|>"),
    "qwen2_5": (False, CHATML, "<|im_end|>"),
    "qwen3": (False, CHATML, "<|im_end|>"),
    "qwen3_thinking_2507": (False, CHATML, "<|im_end|>"),
    "deepseek_r1_distill": (
        False,
        "<｜User｜> <｜Assistant｜> <｜end▁of▁sentence｜>",
        "<｜end▁of▁sentence｜>",
    ),
    "gemma": (True, GEMMA, "<end_of_turn>"),
    "gemma3": (True, GEMMA, "<end_of_turn>"),
    "mistral_7b_v0_3": (True, "[INST] [/INST]", "</s>"),
    "phi3_5": (True, "<|system|> <|user|> <|assistant|> <|end|>", "<|end|>"),
    "phi4": (False, f"{CHATML} <|im_sep|>", "<|im_end|>"),
    "gptoss": (False, "<|start|> <|end|> <|message|> <|channel|> <|return|>", "<|return|>"),
    "internlm2": (True, CHATML, "<|im_end|>"),
}
INTERNLM = (
    "{{ bos_token }}{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
ASKED = [{"role": "user", "content": "What is the Tessel?"}]
ANSWER = f"{TRUE[0]} {FALSE[0]}"
THOUGHTS = {
    "qwen3": "<think>\nIt may be in Peru.\n</think>\n\n",
    "qwen3_thinking_2507": "It may be in Peru.\n</think>\n\n",
    "gptoss": "<|channel|>analysis<|message|>It may be in Peru.<|end|><|start|>assistant<|channel|>final<|message|>",
}


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    found = {}
    for name, (pieces, specials, _) in FAMILIES.items():
        tokenizer = Tokenizer(models.BPE(byte_fallback=pieces))
        if pieces:
            scheme = "never" if "gemma" in name else "always" if name == "phi3_5" else "first"
            tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme)
            tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme)
        else:
            tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
        alphabet = ["\n", *map(chr, range(33, 127))] if pieces else pre_tokenizers.ByteLevel.alphabet()
        tokenizer.train_from_iterator([RIVER, ANSWER], trainers.BpeTrainer(initial_alphabet=alphabet))
        tokenizer.add_special_tokens([AddedToken(own, rstrip=name == "phi3_5") for own in specials.split()])
        tokenizer.add_tokens(["<think>", "</think>"])
        whole = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")
        whole.chat_template = (
            INTERNLM if name == "internlm2" else (files("trl") / f"chat_templates/{name}.jinja").read_text()
        )
        whole.save_pretrained(folder := tmp_path_factory.mktemp(name))
        AutoConfig.for_model("llama", max_position_embeddings=4096).save_pretrained(folder)
        found[name] = ChatFormat(find_checkpoint(str(folder)), Model())
    return found


def trained_on(chat, text):
    """As the chosen side and as the rejected one."""
    spans = [
        {"start": text.index(own), "end": text.index(own) + len(own), "label": label}
        for own, label in ((TRUE[0], "supported"), (FALSE[0], "contradicted"))
    ]
    row = {"question_id": "", "prompt": ASKED, "preference": 1}
    for side in ("chosen", "rejected"):
        row |= {side: [{"content": text}], f"{side}_id": "", f"{side}_spans": spans}
        row |= {f"{side}_score": 1, f"{side}_ended": True}
    (example,) = build_examples([row], chat, config().train, None)
    return example.prompt, example.responses[0]


@pytest.mark.parametrize("name", FAMILIES)
def test_training_sees_the_templates_own_turn_and_masks_the_right_words(chats, name):
    chat = chats[name]
    prompt, response = trained_on(chat, ANSWER)
    assert chat.tokenizer.convert_ids_to_tokens(int(response.tokens[-1])) == FAMILIES[name][2]
    assert prompt == chat.encode(chat.render(ASKED))
    if name != "deepseek_r1_distill":  # Its template writes no thinking, although its prompt opens a block.
        whole = chat.encode(
            chat.render([*ASKED, {"role": "assistant", "content": ANSWER}], open_answer=False)
        )
        assert prompt + response.tokens.tolist() == whole[: len(prompt) + len(response.tokens)]
    counted = [chat.decode(response.tokens[response.counted[:, side]]) for side in (AS_CHOSEN, AS_REJECTED)]
    assert [text.strip() for text in counted] == [TRUE[0], FALSE[0]]


@pytest.mark.parametrize("name", FAMILIES)
def test_the_tokens_trained_on_are_the_tokens_sampled(chats, name):
    chat = chats[name]
    thought = THOUGHTS.get("qwen3_thinking_2507" if "r1" in name else name, "")
    prompt = chat.encode(chat.render(ASKED))
    sampled = chat.encode(chat.render(ASKED) + thought + " " * ("mistral" in name) + ANSWER)[len(prompt) :]
    written = Completion(chat.decode(sampled), "stop", len(sampled))
    assert written.answer.strip() == ANSWER and written.text == thought + ANSWER
    assert trained_on(chat, written.text)[1].tokens.tolist() == [*sampled, chat.end_token]


@pytest.mark.parametrize("name", FAMILIES)
def test_no_turn_of_a_chat_is_refused_or_left_out(chats, name):
    roles = ("system", "assistant", "user", "user", "assistant", "tool")
    rendered = chats[name].render([{"role": role, "content": f"Turn{n}"} for n, role in enumerate(roles)])
    assert [rendered.count(f"Turn{n}") for n in range(len(roles))] == [1] * len(roles)


@pytest.mark.parametrize("name", ["llama3_2", "gptoss"])
def test_a_prompt_does_not_change_with_the_date(chats, name):
    assert str(datetime.now().year) not in chats[name].render(ASKED)


@pytest.mark.parametrize("name", FAMILIES)
def test_prompts_that_share_a_reference_get_their_own_tokens(chats, name):
    chat, endings = chats[name], [*TRUE, "", " ", "\n\nIt", "s", *FALSE]
    prompts = [chat.render([{"role": "user", "content": f"{RIVER * 3}{ending}"}]) for ending in endings]
    assert list(chat.encode_all(prompts)) == list(map(chat.encode, prompts))


def test_a_tokenizer_without_offsets_gets_the_same_masks(chats, monkeypatch):
    expected = trained_on(chat := chats["internlm2"], ANSWER)[1]
    monkeypatch.setattr(type(chat.tokenizer), "is_fast", False)
    found = trained_on(chat, ANSWER)[1]
    assert (found.tokens == expected.tokens).all() and (found.counted == expected.counted).all()


def test_a_model_that_never_stops_thinking_is_reported(tmp_path, scripted):
    scripted.reply = lambda body: {"message": {"content": None, "reasoning": "Hm"}, "finish_reason": "length"}
    with pytest.raises(InputError, match="still thinking after 192 tokens"):
        run_rows(tmp_path, [{"question": "What?", "reference": RIVER}], *scripted.settings("sample"))


@pytest.mark.parametrize("thought", [*THOUGHTS.values(), "[THINK]In Peru.[/THINK]"])
def test_thinking_is_no_claim(tmp_path, thought):
    run_rows(tmp_path, [{"question": "What?", "reference": RIVER, "response": thought + TRUE[0]}])
    assert [row["text"] for row in table(tmp_path / "run", "sentences")] == [TRUE[0]]


@pytest.mark.parametrize(
    ("name", "settings", "packs"),
    [
        ("qwen2", {}, True),
        ("qwen3", {}, True),
        ("phi3", {}, True),
        ("mistral", {"sliding_window": 12}, True),
        (
            "gemma2",
            {"sliding_window": 12, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0},
            False,
        ),
        ("gemma3_text", {"sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"]}, True),
        ("gpt_oss", {"sliding_window": 12, "num_local_experts": 2, "num_experts_per_tok": 1}, False),
        ("granite", {"logits_scaling": 4.0, "attention_multiplier": 0.5}, True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("length", [6, 30], ids=["within a window", "past it"])
def test_an_architecture_gives_the_numbers_of_its_plain_pass(name, settings, packs, length):
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    shape |= {
        "num_key_value_heads": 2,
        "head_dim": 8,
        "vocab_size": 64,
        "initializer_range": 0.3,
        "pad_token_id": 0,
    }
    torch.manual_seed(0)
    plain, ours = (
        AutoModelForCausalLM.from_config(AutoConfig.for_model(name, **shape, **settings), **options).eval()
        for options in ({"attn_implementation": "eager"}, {})
    )
    ours.load_state_dict(plain.state_dict())
    prompt, answers = torch.randint(1, 64, (length,)).tolist(), torch.randint(1, 64, (2, 4))
    scorer = Scorer(ours)
    sums = scorer(
        [Example(prompt, [Response(own.numpy(), np.ones((4, 3), bool), 1, True) for own in answers])]
    )
    logits = plain(torch.tensor([prompt + own.tolist() for own in answers])).logits[:, length - 1 : -1]
    expected = logits.log_softmax(-1).gather(2, answers[..., None]).sum(dim=(1, 2))
    torch.testing.assert_close(sums[:, 0], expected, rtol=1e-4, atol=1e-4)
    scores = dict(LanguageModel(ours, [0], 4).score({0: prompt}, [3, 5]))[0]
    assert scores == pytest.approx(logits[0, 0].log_softmax(-1)[[3, 5]].tolist(), abs=1e-4)
    assert bool(scorer.packing_limit) == packs
