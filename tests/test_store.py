import errno

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FALSE, answered, run_rows, table

from factloom.schemas.errors import InputError
from factloom.schemas.tables import TABLES
from factloom.store.keys import key
from factloom.store.run import Run

VALUES = st.recursive(
    st.none() | st.text(max_size=3) | st.integers(2, 9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(VALUES, max_size=3), st.lists(VALUES, max_size=3))
def test_keys_are_equal_only_for_equal_content(first, second):
    assert (key(*first) == key(*second)) == (first == second)


@given(st.dictionaries(st.text(), VALUES))
def test_keys_ignore_the_order_of_settings(settings):
    assert key(settings) == key(dict(reversed(settings.items())))


def test_every_table_has_its_declared_schema_even_when_empty(tmp_path):
    run_rows(tmp_path, [answered(1)[0] | {"responses": [FALSE[0]]}], "pair.write=false")
    assert not table(tmp_path / "run", "pairs")
    for name in TABLES.keys() - {"training", "atomic", "rationales"}:
        assert pq.read_table(tmp_path / "run" / name).schema.equals(TABLES[name]), name


def test_a_changed_stage_leaves_no_stale_rows_and_names_what_is_missing(tmp_path, cli):
    run_rows(tmp_path, answered())
    run_rows(tmp_path, answered(2), until="sample")
    assert not list((tmp_path / "run").glob("pairs/*.parquet"))
    assert "Missing stages: split, annotate, score" in cli("pair", tmp_path / "run", code=2)
    for stage in ("split", "annotate", "score", "pair"):
        assert "(0 newly judged)" in cli(stage, tmp_path / "run") or stage != "annotate"
    assert len(table(tmp_path / "run", "pairs")) == 2


@pytest.mark.parametrize("part", ["cache/annotate", "annotations", "questions"])
def test_a_damaged_part_is_made_again(tmp_path, part):
    run_rows(tmp_path, answered())
    expected = table(tmp_path / "run", "pairs")
    next((tmp_path / "run" / part).glob("*.parquet")).write_bytes(b"PAR1 damaged")
    run_rows(tmp_path, answered(), "annotate.threshold=0.45")
    assert table(tmp_path / "run", "pairs") == expected


def test_a_full_disk_is_a_plain_message_and_keeps_the_table(tmp_path, cli, monkeypatch):
    run_rows(tmp_path, answered())
    before = table(tmp_path / "run", "pairs")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pq.ParquetWriter, "write_table", full)
    assert "No space left" in cli("pair", tmp_path / "run", "--set", "pair.strategy=all", code=1)
    assert table(tmp_path / "run", "pairs") == before
    assert not list((tmp_path / "run").rglob("*.draft"))


def test_a_second_writer_is_refused(tmp_path, cli):
    run_rows(tmp_path, answered())
    with Run(tmp_path / "run").locked():
        assert "Another factloom is working" in cli("pair", tmp_path / "run", code=2)


def test_a_folder_that_is_not_a_run_is_left_alone(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match="not a run folder"):
        run_rows(tmp_path, answered())
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["thesis.tex"]
