"""What servers answer and demand: scripted for the branches, and a real llama.cpp."""

import json
import shutil
from contextlib import suppress
from urllib.request import urlopen

import psutil
import pytest
from support import DEMO, RIVER, SMOL, config, free_port, run_rows, table, wait_until

from factloom.engines.base import Failure, Request
from factloom.engines.checkpoint import find_checkpoint
from factloom.engines.choose import open_engine
from factloom.engines.processes import kill
from factloom.schemas.errors import InputError

PROMPT = [{"role": "user", "content": "Is Paris in France?"}]


def engine_for(*settings):
    chosen = config(*settings)
    return open_engine(chosen, chosen.sample)


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (
            {"message": {"content": [{"type": "thinking"}, *({"type": "text", "text": t} for t in "ab")]}},
            "ab",
        ),
        ({"message": {"content": "Yes.<|im_end|>\n"}, "finish_reason": "eos_token"}, "Yes."),
        ({"message": {"content": "Yes.", "reasoning_content": "Is it?"}}, "Yes."),
        ({"message": {"content": None}}, "empty_reply"),
        ({"message": {"content": None, "refusal": "I cannot."}}, "server_refused"),
        ({"message": {"content": [{"type": "refusal", "refusal": "No."}]}}, "server_refused"),
        ({"message": {"content": "Ye"}, "finish_reason": "content_filter"}, "server_refused"),
        ({"message": {"content": "Ye"}, "finish_reason": "abort"}, "server_stopped"),
    ],
)
def test_a_reply_is_an_answer_or_a_failure(scripted, choice, expected):
    scripted.reply = lambda body: choice
    ((_, result),) = engine_for(*scripted.settings("sample")).generate([Request(PROMPT, 8)])
    assert (result.reason if isinstance(result, Failure) else result.text) == expected


@pytest.mark.parametrize("message", [{"content": None}, {"content": None, "refusal": "No."}])
def test_a_failed_reply_is_asked_for_again_by_the_next_run(tmp_path, scripted, message):
    scripted.reply = lambda body: {"message": message} if "Eiffel" in str(body) else "A person."
    assert run_rows(tmp_path, DEMO[:3], *scripted.settings("sample"), "sample.n=1")["sample"]["dropped"]
    scripted.reply = lambda body: "A tower."
    run_rows(tmp_path, DEMO[:3])
    assert [row["text"] for row in table(tmp_path / "run", "responses")] == ["A tower.", *["A person."] * 2]


def test_a_hosted_api_gets_only_the_fields_of_its_documents(scripted):
    listed = [{"token": token, "logprob": value} for token, value in (("Yes", -0.1), ("No", -3), ("a", -9))]
    scripted.reply = lambda body: {
        "message": {"content": "Yes"},
        "logprobs": {"content": [{"top_logprobs": listed}]},
    }
    engine = engine_for(*scripted.settings("sample"))
    list(engine.generate([Request([*PROMPT, {"role": "tool", "content": "It is."}], 8)]))
    assert dict(engine.score_labels([PROMPT], ["Yes", "No", "Skip"])) == {0: [-0.1, -3, -9]}
    sampled, scored = scripted.requests
    assert set(sampled) == {"model", "messages", "max_completion_tokens", "temperature", "top_p", "seed"}
    assert (sampled["messages"][-1]["role"], scored["top_logprobs"]) == ("user", 20)


@pytest.mark.parametrize("field", ["max_model_len", "context_length", "context_window"])
def test_the_context_is_the_servers_own(scripted, field):
    scripted.about = {field: 131072}
    assert engine_for(*scripted.settings("sample")).context() == 131072


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_key_stops_the_stage_at_once(tmp_path, scripted, status):
    scripted.reply = lambda body: (status, b"{}")
    with pytest.raises(InputError, match="refused the key in MY_KEY, which is not set"):
        run_rows(
            tmp_path, DEMO, *scripted.settings("sample"), "sample.concurrency=2", "sample.api_key_env=MY_KEY"
        )
    assert len(scripted.requests) < 10


def write_gguf(file):
    """SmolLM2 is a Llama. llama.cpp interleaves the halves of each query and key head."""
    import gguf
    from safetensors.torch import load_file

    checkpoint = find_checkpoint(SMOL)
    shape, own, tokenizer = (
        json.loads(checkpoint.file(f"{name}.json").read_text())
        for name in ("config", "tokenizer_config", "tokenizer")
    )
    writer, vocabulary = gguf.GGUFWriter(file, "llama"), tokenizer["model"]["vocab"]
    for name, value in {
        "context_length": shape["max_position_embeddings"],
        "embedding_length": shape["hidden_size"],
        "block_count": shape["num_hidden_layers"],
        "feed_forward_length": shape["intermediate_size"],
        "head_count": shape["num_attention_heads"],
        "head_count_kv": shape["num_key_value_heads"],
        "layer_norm_rms_eps": shape["rms_norm_eps"],
        "rope_freq_base": shape["rope_theta"],
        "tokenizer_model": "gpt2",
        "tokenizer_pre": "smollm",
        "token_list": sorted(vocabulary, key=vocabulary.get),
        "token_types": [
            3 if number < len(tokenizer["added_tokens"]) else 1 for number in range(len(vocabulary))
        ],
        "token_merges": tokenizer["model"]["merges"],
        "bos_token_id": shape["bos_token_id"],
        "eos_token_id": shape["eos_token_id"],
        "add_bos_token": False,
        "chat_template": own["chat_template"],
    }.items():
        getattr(writer, f"add_{name}")(value)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape["num_hidden_layers"])
    for name, weight in load_file(checkpoint.file("model.safetensors")).items():
        if "q_proj" in name or "k_proj" in name:
            weight = weight.unflatten(0, (-1, 2, 32)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, (".weight",)), weight.float().numpy())
    for write in (
        writer.write_header_to_file,
        writer.write_kv_data_to_file,
        writer.write_tensors_to_file,
        writer.close,
    ):
        write()


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("needs llama.cpp's llama-server on PATH")
    write_gguf(file := tmp_path_factory.mktemp("llama") / "smol.gguf")
    port = free_port()
    server = psutil.Popen(f"llama-server -m {file} --host 127.0.0.1 --port {port} -c 1024 -np 2 -t 1".split())

    def ready():
        assert server.poll() is None
        with suppress(OSError):
            return urlopen(f"http://127.0.0.1:{port}/health").status == 200

    try:
        wait_until(ready)
        yield f"base_url=http://127.0.0.1:{port}/v1"
    finally:
        kill([server])
        file.unlink()


@pytest.mark.slow
def test_llama_cpp_agrees_with_transformers(llama):
    with engine_for("sample.engine=transformers") as local:
        (text, scores), expected = (
            (
                next(own.generate([Request(PROMPT, 8)]))[1].text,
                next(own.score_labels([PROMPT], ["Yes", "No"]))[1],
            )
            for own in (engine_for(f"sample.{llama}"), local)
        )
    assert (text, scores) == (expected[0], pytest.approx(expected[1], abs=0.05))
    assert engine_for(f"sample.{llama}").context() == 512


@pytest.mark.slow
def test_llama_cpp_samples_and_judges_and_an_overlong_row_is_dropped(tmp_path, llama):
    rows = [
        {"question": text, "reference": RIVER}
        for text in ("What is a river?", "Where is Rome?", "Why? " * 900)
    ]
    judge = ("annotate.annotator=judge", f"annotate.llm.{llama}")
    (tmp_path / "two.toml").write_text('[judge]\nlabels = { Yes = "supported", No = "contradicted" }')
    settings = (
        f"sample.{llama}",
        "sample.n=2",
        "sample.max_tokens=40",
        f"annotate.prompts={tmp_path / 'two.toml'}",
    )
    assert run_rows(tmp_path, rows, *judge, *settings)["sample"]["dropped"] == {"request_refused": 1}
    assert [row["tokens"] <= 40 for row in table(tmp_path / "run", "responses")] == [True] * 4
    assert any(0 < (row["p_hallucination"] or 0) < 1 for row in table(tmp_path / "run", "annotations"))
