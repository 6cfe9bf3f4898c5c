"""Find a model and tell which one it is, without loading it."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..schemas.errors import InputError
from ..store.files import read_json
from ..store.keys import file_digest, key

_DETERMINING_SUFFIXES = {".safetensors", ".bin", ".json", ".jinja", ".model", ".txt", ".tiktoken", ".py"}
_TRAINER_FILES = {"trainer_state.json", "training_args.bin"}
_ADAPTER_CONFIG = "adapter_config.json"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    revision: str | None
    """The hub commit, so that what loads is what was identified. None for a folder."""
    identity: str
    base: Checkpoint | None = None
    """The model under a LoRA adapter."""

    def file(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        return (
            Path(hf_hub_download(self.name, name, revision=self.revision))
            if self.revision
            else Path(self.name, name)
        )

    def load(self, auto_class: Any, **arguments: Any) -> Any:
        """`from_pretrained`, with its failures as plain messages."""
        try:
            return auto_class.from_pretrained(self.name, revision=self.revision, **arguments)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load {self.name}: {error}") from error


def find_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    folder = Path(name).expanduser()
    if folder.is_dir():
        return _local(folder)
    if name.startswith((".", "/", "~")):
        raise InputError(f"There is no model folder at {folder}.")
    return _on_hub(name, revision)


def model_name(identity: str) -> str:
    """The same for a hub model at any commit, and for a server that gives it its hub name."""
    return identity.partition("@")[0]


def _local(folder: Path) -> Checkpoint:
    base = None
    if (folder / _ADAPTER_CONFIG).exists():
        adapter = read_json(folder / _ADAPTER_CONFIG)
        base = find_checkpoint(adapter["base_model_name_or_path"], adapter.get("revision"))
    elif not (folder / "config.json").exists():
        raise InputError(f"{folder} is not a model folder: it has no config.json.")
    digests = {
        file.name: file_digest(file)
        for file in folder.resolve().iterdir()
        if file.is_file() and file.suffix in _DETERMINING_SUFFIXES and file.name not in _TRAINER_FILES
    }
    return Checkpoint(str(folder.absolute()), None, key(digests, base and base.identity), base)


@cache
def _on_hub(name: str, revision: str | None) -> Checkpoint:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import GatedRepoError

    try:
        commit = Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except GatedRepoError:
        raise InputError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then run: hf auth login"
        ) from None
    except Exception as error:  # The hub client's errors share no base class.
        cause = next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)
        raise InputError(
            f"{name} is neither a folder nor a model that the Hugging Face hub gives you. Check the name; "
            f"for a private or gated model, run: hf auth login\n({cause})"
        ) from None
    return Checkpoint(name, commit, f"{name}@{commit}")
