"""The lesson and the practice page, in a real browser."""

import json
import re
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

import harness
from harness.reporting.html.axis import PlotAxis
from harness.reporting.html.lesson_pages import render_practice_page
from harness.teaching.exercises import generate_exercises

from support import (
    CASES_DIRECTORY,
    HTML_INJECTION_TEXT,
    SAMPLE_DATA,
    expand_all_details,
    verify_with_live_r,
)


@pytest.mark.live_r
@pytest.mark.parametrize("entry_point", [harness.explain, harness.verify])
def test_markup_in_names_and_labels_is_escaped(open_page, entry_point):
    data = {
        "y": SAMPLE_DATA["y"],
        HTML_INJECTION_TEXT: SAMPLE_DATA["x"],
        "g": [HTML_INJECTION_TEXT, "b"] * 8,
    }
    metadata = {
        "name": HTML_INJECTION_TEXT,
        "about": HTML_INJECTION_TEXT,
        "units": HTML_INJECTION_TEXT,
        "source": HTML_INJECTION_TEXT,
    }
    regression = metadata | {"data": data, "formula": "y ~ .", "expect": {"mse": 99}}
    predictions = metadata | {"observed": [1, 2], "predicted": {HTML_INJECTION_TEXT: 0, "b": 1}}
    pages = [
        harness.verify(**metadata, formula=HTML_INJECTION_TEXT, data=data).to_html()
    ]  # an invalid case
    for case in (regression, predictions):
        pages += [entry_point(**case).to_html(), entry_point(**case)._repr_html_()]
    for html in pages:
        page = open_page(html)
        expand_all_details(page)
        assert page.locator("img").count() == 0
        assert page.evaluate("window.ran") is None
        assert "onerror='window.ran=1'" in page.inner_text("body")


# Finds small text, clipped cells, overlapping ticks and horizontal scrolling.
FIND_LAYOUT_ERRORS = """() => {
  const all = [...document.querySelectorAll("main *")].filter((node) => node.checkVisibility());
  const box = (node) => node.getBoundingClientRect(), width = document.documentElement.clientWidth;
  const isSmall = (node) => node.innerText && parseFloat(getComputedStyle(node).fontSize) < 14;
  const isCut = (node) => node.matches(".key, .y-tick")
    && (box(node).right > width || box(node).left < 0);
  const overlaps = (node) => node.matches(".x-tick:has(+ .x-tick)")
    && box(node).right > box(node.nextElementSibling).left;
  return all.filter((node) => isSmall(node) || isCut(node) || overlaps(node))
    .map((node) => node.outerHTML.slice(0, 80))
    .concat(document.documentElement.scrollWidth > width ? ["the page scrolls sideways"] : []);
}"""


def render_bundled_lesson(name):
    return harness.explain(CASES_DIRECTORY / f"{name}.yaml").to_html()


def get_displayed_mse(page):
    return float(re.search(r"= ([\d.]+)", page.inner_text(".score"))[1])


def test_lesson_ends_with_answer_then_verification(open_page, cli, tmp_path):
    printed = cli("explain", CASES_DIRECTORY / "tutorials/leaf.yaml", "--html", "leaf.html").stdout
    page = open_page((tmp_path / "leaf.html").read_text(encoding="utf-8"), 1920)
    headings = [re.sub(r"^\d\s", "", text) for text in page.locator("h2").all_inner_texts()]
    assert headings[-2:] == ["✓ Three tools agree", "Engines and digits"]
    order = ["Question:", *headings[:-2], "Answer: the residual MSE is 1.0123 g².", *headings[-2:]]
    for text in (page.inner_text("body"), printed):
        assert re.search(".*".join(map(re.escape, order)), text, re.S)
    assert page.locator("svg").first.locator("rect").count() == 10
    assert page.pdf().startswith(b"%PDF")


@pytest.mark.live_r
def test_lesson_reports_a_failed_verification():
    case = {"observed": [1, 2], "predicted": 0, "expect": {"mse": 5}}
    lesson = harness.explain(**case)
    html = lesson.to_html(verify_with_live_r(**case), lesson.check("5"))
    assert "Something differs" in html
    assert "tools agree" not in html
    assert "Your answer" in html


@pytest.mark.live_r
def test_lessons_have_no_layout_errors_at_phone_width(open_page):
    names = ["classics/longley", "classics/airquality", "numerics/r-aliases-timestamp"]
    names += ["tutorials/claim-costs-dollars", "weights/weights-zero", "validation/hold-out"]
    glm = harness.explain(data=SAMPLE_DATA, formula="b ~ x + g", family="binomial").to_html()
    page = open_page("", 360)
    for html in [*map(render_bundled_lesson, names), glm]:
        assert not re.search(r"\b(nan|inf)\b", html)
        page.set_content(html)
        assert page.evaluate(FIND_LAYOUT_ERRORS) == [], page.title()


def test_long_table_fits_phone_width_and_printed_ticks_do_not_overlap(open_page):
    rows = {"x": list(range(50)), "y": [n * 7 % 23 + n for n in range(50)]}
    page = open_page(harness.explain(data=rows, formula="y ~ x").to_html(), 360)
    error_table = page.locator(".scroll", has_text="squared error")
    assert error_table.evaluate("(node) => node.scrollWidth <= node.clientWidth")
    page.set_viewport_size({"width": 720, "height": 1000})
    page.emulate_media(media="print")
    ticks = [tick.bounding_box() for tick in page.locator(".plot").last.locator(".x-tick").all()]
    assert min(b["x"] - a["x"] - a["width"] for a, b in pairwise(ticks)) >= 3


@pytest.mark.parametrize("weights", [None, "w"])
def test_displayed_mse_matches_the_dragged_line(open_page, weights):
    page = open_page(harness.explain(data=SAMPLE_DATA, formula="y ~ x", weights=weights).to_html())
    min_mse, handles = get_displayed_mse(page), page.get_by_role("slider")
    sides = [page.locator("rect").first.get_attribute("width")]
    handles.first.hover()
    page.mouse.down()
    page.mouse.move(0, handles.first.bounding_box()["y"] - 40)
    page.mouse.up()
    handles.last.press("PageDown")
    intercept, slope = map(float, re.findall(r"[\d.]+", page.inner_text(".formula")))
    errors = np.array(SAMPLE_DATA["y"]) - intercept - slope * np.array(SAMPLE_DATA["x"])
    mse = np.average(errors**2, weights=SAMPLE_DATA.get(weights))
    assert min_mse * 2 < get_displayed_mse(page) == pytest.approx(mse, rel=1e-3)
    assert page.locator("rect").first.get_attribute("width") not in sides
    page.get_by_text("Reset").click()
    assert get_displayed_mse(page) == min_mse


def test_arrow_keys_move_the_constant(open_page):
    page = open_page(render_bundled_lesson("tutorials/other-constant"))
    assert get_displayed_mse(page) == 3.6667
    page.keyboard.press("Tab")
    for _ in range(10):
        page.keyboard.press("ArrowUp")
    assert page.inner_text(".formula") == "predicted = 4"
    assert get_displayed_mse(page) == 2.6667
    assert "No constant does better" in page.inner_text(".readout")


def test_compared_plots_have_one_scale_and_correct_captions(open_page):
    page = open_page(render_bundled_lesson("tutorials/service-counts"))
    for pair in page.locator(".plots").all():
        a, b = (each.locator(".y-tick").all_inner_texts() for each in pair.locator("figure").all())
        assert a == b
    assert "Every row adds the same: 25%" in page.inner_text("body")
    assert "Row 4 adds the most: 96.2%" in page.inner_text("body")


@pytest.mark.parametrize("start", [0, 1, -3e-9, 1.7e9, 1e100])
@pytest.mark.parametrize("span", [0, 1e-140, 1e-7, 0.3, 17, 250_000, 1e140])
def test_ticks_are_distinct_short_and_in_one_notation(start, span):
    texts = [text for _, text in PlotAxis("x", [start, start + span], 400).ticks]
    assert len(set(texts)) == len(texts) >= 2
    assert all(re.fullmatch(r"−?[\d,.]{1,7}", text) for text in texts)
    assert len({len(text.partition(".")[2]) for text in texts}) == 1


@pytest.mark.live_r
def test_practice_page_marks_answers_and_persists_the_score(open_page):
    exercises = list(generate_exercises(5, 1))
    page = open_page(
        render_practice_page(
            5, exercises, [verify_with_live_r(**each.case_keys) for each in exercises]
        ),
        360,
    )
    forms = page.locator("form").all()
    for form in forms:
        key = json.loads(form.get_attribute("data-key"))
        if key["tiers"]:
            form.locator("input").fill(f"answer = {key['tiers'][0]['candidates'][0]['value']:.2f}")
        else:
            form.get_by_label(
                next(w for w, m in key["text_answers"] if m["verdict"] == "right")
            ).check()
        form.get_by_text("Check").click()
    assert page.inner_text("#score") == "12 of 12 right"
    field, feedback = forms[0].locator("input"), forms[0].locator("output")
    color = feedback.evaluate("(node) => getComputedStyle(node).color")
    field.fill("77.77")
    assert (feedback.inner_text(), page.inner_text("#score")) == ("", "11 of 12 right")
    field.press("Enter")
    page.reload()
    assert (field.input_value(), page.inner_text("#score")) == ("77.77", "11 of 12 right")
    assert feedback.inner_text().startswith("Wrong.\n")
    assert feedback.evaluate("(node) => getComputedStyle(node).color") != color
    assert not page.locator("pre").first.is_visible()
    expand_all_details(page)
    assert "mean((observed - predicted)^2)" in page.locator("pre").first.inner_text()
    assert page.evaluate(FIND_LAYOUT_ERRORS) == []
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_text("Start again").click()
    page.reload()
    assert (field.input_value(), page.inner_text("#score")) == ("", "0 of 12 right")


COUNT_TEXT_LINES = """(node) => {
  const range = document.createRange();
  range.selectNodeContents(node);
  return new Set([...range.getClientRects()].map((box) => box.top)).size;
}"""


@pytest.mark.parametrize("weights", [None, "k"])
def test_product_in_a_table_heading_stays_on_one_line(open_page, weights):
    page = open_page(harness.explain(data=SAMPLE_DATA, formula="y ~ x", weights=weights).to_html())
    for width in (1000, 360):
        page.set_viewport_size({"width": width, "height": 900})
        headings = page.locator("th", has_text="(x").all()
        assert [heading.evaluate(COUNT_TEXT_LINES) for heading in headings] == [1, 1]


def test_row_without_a_prediction_is_not_plotted(open_page):
    separated = {"formula": "b ~ x + g", "family": "quasibinomial", "weights": "w"}
    lesson = harness.explain(data=SAMPLE_DATA, **separated)
    count = np.isfinite(lesson.fits[0].predicted).sum()
    figure = open_page(lesson.to_html()).locator("figure").first
    assert figure.locator("circle").count() == count < 16
    assert f"{count} of the 16 rows are drawn" in figure.inner_text()
    assert not re.search(r"\bnan\b", figure.inner_html())


@pytest.fixture(scope="module")
def practice_html():
    exercises = list(generate_exercises(7, 1))
    return render_practice_page(
        7, exercises, [verify_with_live_r(**x.case_keys) for x in exercises]
    )


@pytest.mark.live_r
def test_two_tabs_keep_each_others_answers(open_page, practice_html):
    older = open_page(practice_html)
    newer = older.context.new_page()
    newer.goto(older.url)
    newer.fill("#q-1-1-answer", "12")
    older.fill("#q-2-1-answer", "34")
    for page in (older, newer):
        expect(page.locator("#q-1-1-answer")).to_have_value("12")
        expect(page.locator("#q-2-1-answer")).to_have_value("34")
    newer.reload()
    assert [newer.input_value(f"#q-{k}-1-answer") for k in (1, 2)] == ["12", "34"]


@pytest.mark.live_r
def test_focus_stays_below_the_score_bar(open_page, practice_html):
    page = open_page(practice_html, 360)
    page.locator("summary").last.focus()
    for _ in range(25):
        page.keyboard.press("Shift+Tab")
        bar = page.locator(".tally").bounding_box()
        assert page.locator(":focus").bounding_box()["y"] >= bar["y"] + bar["height"]


@pytest.mark.live_r
def test_solution_code_prints_the_requested_sse(open_page, practice_html):
    code = open_page(practice_html).locator("pre").last.text_content()
    sse = list(generate_exercises(7, 1))[-1].case_keys["expect"]["sse"]
    assert f"# SSE: {sse:g}\ndeviance(fit)" in code


def test_first_screen_has_both_mses_and_reset_keeps_the_focus(open_page):
    page = open_page(render_bundled_lesson("tutorials/leaf"))
    readout = page.locator(".readout").first
    for text in ("prediction MSE = 0.8098", "residual MSE = 1.0123", "to estimate", "(rounded)"):
        assert text in readout.inner_text()
    assert "numbers here are rounded" in page.inner_text("main")
    box = readout.bounding_box()
    assert box["y"] + box["height"] <= 900
    page.get_by_role("slider").first.press("PageUp")
    page.get_by_text("Reset").press("Enter")
    assert page.locator(":focus").get_attribute("role") == "slider"


def test_touch_drags_the_line_without_scrolling(open_page):
    page = open_page(render_bundled_lesson("tutorials/leaf"), 320, has_touch=True)
    page.locator(".area").first.scroll_into_view_if_needed()
    min_mse, scroll_y = get_displayed_mse(page), page.evaluate("scrollY")
    line = page.locator("polyline.line").first.bounding_box()
    x, y = line["x"] + line["width"] / 2, line["y"] + line["height"] / 2
    session = page.context.new_cdp_session(page)
    for kind, shift in (("Start", 0), ("Move", 20), ("Move", 40), ("Move", 60), ("End", None)):
        points = [] if shift is None else [{"x": x, "y": y - shift}]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    assert page.evaluate("scrollY") == scroll_y
    assert get_displayed_mse(page) > 2 * min_mse
    table = page.locator(".scroll", has_text="squared error").first
    assert table.evaluate("(node) => node.scrollWidth <= node.clientWidth")
