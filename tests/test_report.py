"""The report, in a browser."""

import re

import pytest
from playwright.sync_api import expect
from support import FALSE, RIVER, TRUE, answered, run_rows, unanswered

HEBREW = "הנהר זורם אל האגם (דרך העיר)."


@pytest.fixture
def opened(tmp_path, cli, page):
    def open_report():
        cli("report", tmp_path / "run")
        page.on("pageerror", errors.append)
        page.goto((tmp_path / "run/report.html").as_uri())
        return page

    errors = []
    yield open_report
    assert not errors


def test_the_funnel_adds_up_and_every_topic_is_found_in_each_view(tmp_path, opened):
    rows = [row | {"topic": f"Basin-{n}x"} for n, row in enumerate(answered(300))]
    for row in rows[:20]:
        row["responses"] = TRUE[:1]
    run_rows(tmp_path, rows, "ingest.test_share=0.1")
    page = opened()
    steps = [
        list(map(int, re.findall(r"\d+", text))) for text in page.locator(".funnel li").all_text_contents()
    ]
    assert steps[0][0] == 300 and [count - sum(lost) for count, *lost in steps[:-1]] == [
        own[0] for own in steps[1:]
    ]
    last = page.locator("article bdi").first.text_content()
    for view, count in (("pairs", 1), ("lists", 1), ("review", 6)):
        page.click(f"[data-view={view}]")
        page.fill("#search", last.upper())
        expect(page.locator("#status")).to_have_text(f"{count} in all.")
    page.click("[data-view=lists]")
    expect(page.locator("article")).to_contain_text("Rank 3 (score 0.00)")


def test_answers_before_and_after_stand_side_by_side(tmp_path, opened, talker):
    run_rows(tmp_path, unanswered(12), *talker, "ingest.test_share=0.5", until="evaluate")
    page = opened()
    expect(page.locator("figcaption", has_text="NDCG")).to_be_visible()
    page.click("[data-view=answers]")
    before, after = (
        page.get_by_text(re.compile(rf"^{side} \(")).first.bounding_box() for side in ("Before", "After")
    )
    assert before["y"] == after["y"] and before["x"] < after["x"]
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.emulate_media(color_scheme="dark")
    ink, chart, paper = (
        page.locator(part).first.evaluate(f"own => getComputedStyle(own).{name}")
        for part, name in (("body", "color"), ("svg text", "fill"), ("body", "backgroundColor"))
    )
    assert ink == chart and int(re.findall(r"\d+", ink)[0]) > 200 > 50 > int(re.findall(r"\d+", paper)[0])


def test_claims_notes_and_right_to_left_text_are_shown(tmp_path, opened):
    responses = [
        f"{TRUE[0]} Anna Berg built its first bridge, and Karl Moser rebuilt the bridge.",
        f"{HEBREW} {FALSE[0]} {FALSE[1]}",
    ]
    atomic = ("annotate.annotator=atomic", "annotate.verifier=overlap:Overlap", 'annotate.languages=["en"]')
    run_rows(tmp_path, [{"question": "What is it?", "reference": RIVER, "responses": responses}], *atomic)
    page = opened()
    page.locator("article .supported").last.click()
    expect(page.locator("q")).to_contain_text("Claim, supported: Karl Moser")
    page.locator("article .failed").click()
    expect(page.locator("q").last).to_contain_text("is in the language")
    assert [
        own.evaluate("own => getComputedStyle(own).direction")
        for own in page.locator("article > div > p").all()
    ] == ["ltr", "rtl"]
