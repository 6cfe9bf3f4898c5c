"""Reference documents by topic or by search. A corpus is indexed once, into SQLite in the user's cache folder."""

import logging
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path

from platformdirs import user_cache_path

from ..schemas.errors import InputError
from .documents.reading import Unreadable, read_document
from .files import atomic
from .keys import key, spelling
from .listing import DOCUMENT_ENDINGS, ending, files_of
from .progress import progress
from .sources import read_source

_VERSION = 2
_DATABASES = (".db", ".sqlite", ".sqlite3")
# SQLite takes a run of Chinese characters for one word.
_IDEOGRAPH = re.compile("[\u3040-\u30ff\u3400-\u9fff]")

log = logging.getLogger(__name__)


def signature(corpus: str) -> str:
    """Changes when the corpus does. Of sizes and times, since hashing all of Wikipedia would slow each run."""
    path = Path(corpus)
    if not path.exists():
        raise InputError(f"There is no corpus at {corpus}.")
    files = _document_files(path) if path.is_dir() else [path]
    return key(_VERSION, [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])


class Corpus:
    def __init__(self, corpus: str) -> None:
        self._path = Path(corpus)

    def by_topic(self, topic: str) -> str:
        """The documents with this title, whatever its case; empty if there is none."""
        if self._path.suffix in _DATABASES:  # It has an index of its own, and is 20 GB.
            found = self._factscore("WHERE title IN (?, ?)", topic, topic.replace("_", " "))
            return next((text for _, text in found), "")
        rows = self._titles.execute("SELECT text FROM documents WHERE title = ?", (spelling(topic),))
        return "\n\n".join(text for (text,) in rows)

    def search(self, words: Sequence[str], limit: int) -> list[str]:
        """The best documents by BM25."""
        query = " OR ".join('"' + word.replace('"', '""') + '"' for word in dict.fromkeys(words))
        statement = """
            SELECT text FROM (SELECT rowid AS id, bm25(words, 5, 1) AS score FROM words(?) ORDER BY 2, 1 LIMIT ?)
            JOIN documents ON documents.rowid = id ORDER BY score, id
        """
        return [text for (text,) in self._words.execute(statement, (query, limit))] if words else []

    @cached_property
    def _titles(self) -> sqlite3.Connection:
        return self._index(searchable=False)

    @cached_property
    def _words(self) -> sqlite3.Connection:
        return self._index(searchable=True)

    def _index(self, searchable: bool) -> sqlite3.Connection:
        folder = user_cache_path("factloom") / "corpora" / key(str(self._path), searchable)
        file = folder / f"{signature(str(self._path))}.sqlite"
        if not file.exists():
            for outdated in folder.glob("*.sqlite"):
                outdated.unlink(missing_ok=True)
            with atomic(file) as draft, closing(sqlite3.connect(draft)) as database:
                self._build(database, searchable)
        return _read_only(file)

    def _build(self, database: sqlite3.Connection, searchable: bool) -> None:
        database.executescript("""
            PRAGMA journal_mode = OFF;
            CREATE TABLE documents (title, text);
            CREATE INDEX by_title ON documents (title);
            CREATE VIRTUAL TABLE words USING fts5(title, text, content='', tokenize='porter unicode61');
        """)
        with progress("index", None, "documents") as bar:
            for number, (title, text) in enumerate(self._documents()):
                values = (number, spelling(title), text.strip())
                database.execute("INSERT INTO documents (rowid, title, text) VALUES (?, ?, ?)", values)
                if searchable:
                    spaced = (number, *(_IDEOGRAPH.sub(r" \g<0> ", part) for part in values[1:]))
                    database.execute("INSERT INTO words (rowid, title, text) VALUES (?, ?, ?)", spaced)
                bar.update()
        database.commit()

    def _documents(self) -> Iterator[tuple[str, str]]:
        if self._path.is_dir():
            if not (files := _document_files(self._path)):
                raise InputError(
                    f"The corpus {self._path} has no files that end in {', '.join(DOCUMENT_ENDINGS)}."
                )
            for file in files:
                try:
                    yield file.stem, read_document(file).text
                except Unreadable as error:
                    log.warning("%s It is left out of the corpus.", error)
        elif self._path.suffix in _DATABASES:
            yield from self._factscore()
        else:
            for place, row in read_source(str(self._path), ["text"]):
                text = row.get("text", row.get("reference"))
                if not isinstance(text, str):
                    raise InputError(
                        f"{self._path}, {place}: a corpus row needs `text`, and may have `title`."
                    )
                yield str(row.get("title") or row.get("topic") or ""), text

    def _factscore(self, condition: str = "", *values: str) -> Iterator[tuple[str, str]]:
        try:
            with closing(_read_only(self._path)) as database:
                for title, text in database.execute(f"SELECT title, text FROM documents {condition}", values):
                    # Its passages are cut at a count of tokens, even inside a word. Each paragraph is in <s> and </s>.
                    paragraphs = re.split("</?s>", text.replace("####SPECIAL####SEPARATOR####", ""))
                    yield title, "\n\n".join(filter(None, map(str.strip, paragraphs)))
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self._path} is not a database with documents(title, text): {error}") from None


def _read_only(file: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)


def _document_files(folder: Path) -> list[Path]:
    return [file for file in files_of(str(folder)) if ending(file) in DOCUMENT_ENDINGS and file.is_file()]
