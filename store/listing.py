"""Which files an input names: one, a pattern, or a folder of shards or of documents."""

import glob
from pathlib import Path

from .keys import file_digest, key

TABLE_ENDINGS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet")
DOCUMENT_ENDINGS = (".md", ".markdown", ".mdx", ".txt", ".rst", ".html", ".htm", ".pdf", ".docx")
_COMPRESSED = (".gz", ".bz2", ".zst")


def ending(file: Path) -> str:
    return (file.with_suffix("") if file.suffix.lower() in _COMPRESSED else file).suffix.lower()


def files_of(source: str) -> list[Path]:
    """Without hidden files, Office's lock files, and any run folder that lies among them."""
    path = Path(source).expanduser()
    if not path.is_dir():
        matches = () if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        return sorted(filter(Path.is_file, matches)) or [path]
    found = []
    for folder, folders, names in path.walk():
        folders[:] = [
            name for name in folders if name[0] != "." and not (folder / name / "run.json").exists()
        ]
        found += [folder / name for name in names if not name.startswith((".", "~$", "_SUCCESS"))]
    return sorted(found)


def is_documents(source: str) -> bool:
    """A README beside shards does not make them documents, and one text file alone is a table."""
    files = files_of(source)
    documents = [file for file in files if ending(file) in DOCUMENT_ENDINGS]
    if files == [Path(source).expanduser()]:
        return bool(documents) and ending(files[0]) != ".txt"
    has_tables = any(ending(file) in TABLE_ENDINGS for file in set(files) - set(documents))
    return any(not has_tables or file.stem.lower() not in ("readme", "license") for file in documents)


def digest_of(source: str) -> str | None:
    files = [file for file in files_of(source) if file.is_file()]
    if files == [Path(source).expanduser()]:
        return file_digest(files[0])
    return key([(str(file), file_digest(file)) for file in files]) if files else None
