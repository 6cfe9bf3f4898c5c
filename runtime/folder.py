"""Open a run folder for a command: its config, its lock, and what it remembers afterwards."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..schemas.config import Config
from ..schemas.errors import FactloomError, InputError
from ..schemas.settings import Setting, load_config, values_of
from ..store.run import FORMAT_VERSION, Run


def config_for(run: Run, file: Path | None = None, settings: Sequence[Setting] = ()) -> Config:
    """A folder of an older format is brought up to date first."""
    run.check_usable()
    if run.exists() and run.record()["format"] < FORMAT_VERSION:
        from .migration.folder import migrate

        with run.locked():
            migrate(run)
    config = load_config(run.record()["config"] if run.exists() else None, file, settings)
    _refuse_own_model(run, config)
    return config


@contextmanager
def working(run: Run, config: Config) -> Iterator[None]:
    """Be the run's only writer. A new folder starts with this config; an older one takes it only on success."""
    fields = {"config": config.model_dump(exclude_unset=True)}
    fields["config"].get("evaluate", {}).pop("model", None)
    if run.exists():
        source = run.source
    else:
        run.create(**fields)
        run.remember(input=(source := run.source) or None)
    with run.locked():
        yield
        run.remember(**fields, input=source or None)


@contextmanager
def reading(run: Run) -> Iterator[Run]:
    """The run, for a command that changes nothing: one of an older format is migrated as a copy made of links."""
    if not run.exists() or run.record()["format"] == FORMAT_VERSION:
        yield run
        return
    from .migration.folder import migrate

    with TemporaryDirectory() as scratch:
        path = shutil.copytree(
            run.path,
            Path(scratch, run.path.name),
            True,
            copy_function=os.symlink,
            ignore=shutil.ignore_patterns(".lock"),
        )
        for folder in (path, *path.glob("**/")):
            folder.chmod(0o700)
        migrate(Run(path))
        try:
            yield Run(path, source=run.source)
        except FactloomError as error:  # Its advice has to name the user's folder.
            error.args = (str(error).replace(str(path), str(run.path)),)
            raise


def _refuse_own_model(run: Run, config: Config) -> None:
    """The link moves with each training, and `prune` deletes what it pointed to."""
    own = [(run.path / name).resolve() for name in ("model", "models")]
    for key, value in values_of(config, *Config.model_fields).items():
        named = isinstance(value, str) and value.startswith(os.sep) and key != "evaluate.model"
        if named and any(Path(value).resolve().is_relative_to(folder) for folder in own):
            raise InputError(
                f"{key} names this run's own model, {value}, so its results would be measured against themselves. "
                "To train on from that model, use a new run folder, or train.rounds."
            )
