import pytest
from support import config

from factloom.schemas.errors import InputError
from factloom.schemas.settings import load_config


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["sample.max_token=3"], "Did you mean 'sample.max_tokens'"),
        (["objective=dpo"], "Did you mean 'train.objective'"),
        (["sample.n=many"], "sample.n"),
        (["sample.n"], "KEY=VALUE"),
        (["sample.engine=openai"], "needs base_url"),
        (["sample.base_url=http://me:secret@localhost/v1"], "cannot hold credentials"),
        (["sample.vllm.api_key=secret"], "cannot hold credentials"),
        (['sample.vllm.api_key=["secret"]'], "cannot hold credentials"),
        (["sample.vllm.hf_token=secret"], "cannot hold credentials"),
        (["template_arguments.apiKey=secret"], "cannot hold credentials"),
        (['annotate.options={headers = [{Authorization = "secret"}]}'], "cannot hold credentials"),
        (["evaluate.annotate.options.url=https://me:secret@localhost"], "cannot hold credentials"),
        (["annotate.llm.api_key=secret"], "Did you mean 'annotate.llm.api_key_env'"),
        (["train.objective=dop"], "choose one of"),
        (["train.objective=opo", "train.mask=true"], "no sum over pairs"),
        (["train.objective=cdpo", "pair.soft_label=policy"], "nothing to learn from"),
        (["train.objective=kto", "pair.strategy=all"], "both good and bad"),
        (["annotate.annotator=grunded"], "one of grounded"),
        (["annotate.annotator=anah-v2"], "trust_remote_code=true"),
    ],
)
def test_wrong_settings_are_explained(settings, message):
    with pytest.raises(InputError, match=message) as refusal:
        config(*settings)
    assert "secret" not in str(refusal.value)


def test_settings_go_on_top_of_a_file_as_windows_saves_it(tmp_path):
    file = tmp_path / "config.toml"
    file.write_bytes(b"\xef\xbb\xbfseed = 3\r\n[sample]\r\nn = 2\r\nmax_tokens = 9\r\n")
    loaded = load_config({"seed": 1}, file, ["sample.n=5", "revision=1.10", "sample.vllm.max_num_seqs=4"])
    assert (loaded.seed, loaded.sample.n, loaded.sample.max_tokens) == (3, 5, 9)
    assert (loaded.revision, loaded.sample.vllm) == ("1.10", {"max_num_seqs": 4})


def test_an_empty_value_restores_the_default():
    assert load_config({"sample": {"n": 2}}, None, ["sample.n="]).sample.n == config().sample.n


def test_names_that_only_look_like_credentials_pass():
    arguments = {
        "eos_token": "</s>",
        "max_tokens": 3,
        "tokenizer": "a/b",
        "api_key_env": "MY_KEY",
        "keyword": "a",
    }
    assert load_config({"annotate": {"options": arguments}}).annotate.options == arguments
