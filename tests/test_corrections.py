"""A user's verdicts, and tuning the checker on them."""

import csv
import json
import re

import pytest
from support import FALSE, TRUE, answered, run_rows, run_stages, sets, stored, table, write_lines


def labels(run, text):
    verdicts = {row["sentence_id"]: row["label"] for row in table(run, "annotations")}
    return [verdicts[row["sentence_id"]] for row in table(run, "sentences") if row["text"] == text]


def test_a_spreadsheet_overrules_the_annotator_and_outlasts_it(tmp_path, cli):
    rows = answered(2)
    rows[0]["responses"] = [*rows[0]["responses"], "=1+1 dragons."]
    run_rows(tmp_path, rows)
    cli("export", run := tmp_path / "run", "--format", "review", "--out", tmp_path / "sheet")
    with (file := tmp_path / "sheet/review.csv").open(encoding="utf-8-sig") as stream:
        sheet = list(csv.DictReader(stream))
    for row in sheet:
        if row["question"] == "What is river 0?" and row["sentence"] in (TRUE[0], "'=1+1 dragons."):
            row["correction"] = "Wrong" if row["sentence"] == TRUE[0] else "no fact"
    with file.open("w") as stream:
        csv.writer(stream, delimiter=";").writerows([sheet[0], *(row.values() for row in sheet)])
    scores = table(run, "scores")
    assert "(0 newly judged)" in cli("correct", run, file)
    assert [new != old for new, old in zip(table(run, "scores"), scores, strict=True)] == [
        True,
        True,
        False,
        True,
        *[False] * 3,
    ]
    run_stages(tmp_path / "input.jsonl", run, "annotate.options.tolerance=1")
    assert labels(run, TRUE[0]) == ["contradicted"] * 2 + ["supported"] * 2 and labels(
        run, "=1+1 dragons."
    ) == ["no_fact"]
    assert "3 sentences have your label" in cli("inspect", run)
    (run / "corrections.jsonl").unlink()
    assert json.loads(cli("inspect", run, "--json"))["stages"]["annotate"]["state"] == "stale"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"sentence": TRUE[0], "label": "false"}, "answers to 2 questions have this sentence"),
        ({"sentence": "Never said.", "label": "false"}, "no such sentence"),
        ({"sentence": TRUE[0], "question": "What is river 0?", "label": "meh"}, "is one of supported"),
    ],
)
def test_an_unclear_correction_stores_nothing(tmp_path, cli, row, message):
    run_rows(tmp_path, answered(2))
    good = {"sentence": FALSE[0], "question": "What is river 1?", "label": "true"}
    assert message in cli("correct", tmp_path / "run", write_lines(tmp_path / "a.jsonl", [good, row]), code=2)
    assert not (tmp_path / "run/corrections.jsonl").exists()


def test_corrections_do_not_reach_an_evaluation(tmp_path, cli, talker):
    run_rows(
        tmp_path,
        [row | {"responses": None} for row in answered(6)],
        *talker,
        "ingest.test_share=1",
        until="annotate",
    )
    cli("evaluate", run := tmp_path / "run", *sets(f"evaluate.{talker[0]}"))
    before = stored(run, "evaluation.json")["before"]
    rows = [{"sentence_id": row["sentence_id"], "label": "false"} for row in table(run, "sentences")]
    cli("correct", run, write_lines(tmp_path / "a.jsonl", rows))
    cli("evaluate", run, *sets(f"evaluate.{talker[0]}", "annotate.threshold=0.41"))
    assert stored(run, "evaluation.json")["before"]["true_facts"] == before["true_facts"] > 0


def test_a_verdict_is_corrected_in_the_report(tmp_path, cli, page):
    run_rows(tmp_path, answered(2))
    cli("report", run := tmp_path / "run")
    page.goto((run / "report.html").as_uri())
    page.locator("article .supported").first.click()
    page.get_by_role("button", name="contradicted").click()
    page.reload()
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save 1 correction").click()
    saved.value.save_as(tmp_path / saved.value.suggested_filename)
    cli("correct", run, tmp_path / saved.value.suggested_filename)
    assert labels(run, TRUE[0]) == ["contradicted"] * 2 + ["supported"] * 2
    assert "2 sentences have your label" in (run / "report.html").read_text()


@pytest.mark.slow
def test_tuning_is_kept_only_if_it_is_better_on_other_topics(tmp_path, cli):
    from factloom.annotators.grounded.annotator import _threshold, adapter_file

    def labelled(is_wrong):
        """This user takes any price for a hallucination, whatever the reference says."""
        rows = [
            {
                "topic": f"t{n}",
                "question": "Well?",
                "reference": f"Boat {n} is red. It costs ${n}5.",
                "response": text,
            }
            | {"hallucinated_spans": [[0, len(text)]] * is_wrong(n, "$" in text)}
            for n in range(1, 17)
            for text in (f"Boat {n} is red.", f"Boat {n} costs ${n}5.")
        ]
        return write_lines(tmp_path / "a.jsonl", rows)

    out = tmp_path / "checker.safetensors"
    shown = cli("tune", labelled(lambda n, priced: priced == (n % 2 == 0)), "--out", out)
    assert "nothing was saved" in shown and not out.exists()
    setting = re.search(r"--set (\S+)", cli("tune", labelled(lambda n, priced: priced), "--out", out))[1]
    rows = [
        {
            "question": "Well?",
            "reference": "Boat 40 is red. It costs $70.",
            "responses": ["Boat 40 costs $70.", "Boat 40 is red."],
        }
    ]
    run_rows(tmp_path, rows, "annotate.annotator=grounded", setting, until="annotate")
    assert [row["label"] == "supported" for row in table(tmp_path / "run", "annotations")] == [False, True]
    assert (_threshold(out), _threshold(adapter_file("english"))) == (0.5, 0.25)
