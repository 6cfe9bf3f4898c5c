"""Put a run's model or its datasets on the Hugging Face hub."""

from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import HfApi

from ...reports.card import write_model_card
from ...schemas.errors import FactloomError, InputError
from ...store import models
from ...store.run import Run
from .export import export


def push(run: Run, model: str | None, dataset: str | None, public: bool = False) -> list[str]:
    """Gives the repositories' addresses."""
    run.record()
    if not (model or dataset):
        raise InputError("Say what to push: a name for the model, for the dataset, or both.")
    with TemporaryDirectory() as scratch:
        wanted = []
        if model:
            if not (folder := models.current(run)):
                raise InputError(
                    f"There is no trained model. The train stage is missing: factloom train {run.path}"
                )
            write_model_card(folder)
            wanted.append((model, "model", folder / "model"))
        if dataset:
            export(run, "hub", Path(scratch))
            wanted.append((dataset, "dataset", Path(scratch)))
        try:
            return [_upload(name, kind, files, public) for name, kind, files in wanted]
        except FactloomError:
            raise
        except Exception as error:  # The hub client's errors share no base class.
            raise FactloomError(
                f"The hub refused: {error}\nTo sign in with a token that may write, run: hf auth login"
            ) from None


def _upload(name: str, kind: str, folder: Path, public: bool) -> str:
    hub = HfApi()
    address = hub.create_repo(name, repo_type=kind, private=not public, exist_ok=True)
    # The hub leaves an existing repository as it is, and these files can quote the user's documents.
    if not (public or hub.repo_info(address.repo_id, repo_type=kind).private):
        raise InputError(
            f"{address.repo_id} exists and is public, so nothing was sent. To publish there, add --public."
        )
    hub.upload_folder(
        repo_id=address.repo_id,
        repo_type=kind,
        folder_path=folder,
        ignore_patterns=[".*"],
        delete_patterns=["model*.safetensors*"],
        commit_message="Upload from factloom",
    )
    return str(address)
