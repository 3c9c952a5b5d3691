"""The HTML report, in a real Chromium."""

import os
import shutil

import numpy as np
import pytest

from trace_models import random_routes, save_trace

pytestmark = [pytest.mark.services, pytest.mark.slow]

MARKUP = "</script><b id=injected>C++ & 中文"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        found = (*map(shutil.which, ("chromium", "google-chrome")), playwright.chromium.executable_path)
        path = next((path for path in found if path and os.path.exists(path)), None)
        if not path:
            pytest.skip("needs Chromium: install it, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_report(project, browser):
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.on("pageerror", lambda error: trouble.append(error.message))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def open_report(trace, *options):
        result = project.run("trace", "report", trace, "-o", "page.html", *options)
        assert result.code == 0, result.err
        page.goto((project.root / "page.html").as_uri())
        return page

    yield open_report
    page.close()
    assert trouble == []


@pytest.fixture
def trace(project):
    fixed = np.broadcast_to(np.array([6, 7], np.int16), (30, 3, 2))
    requests = [("chat", 10, random_routes(60)), (MARKUP, 10, fixed)]
    return save_trace(
        project.root / "t", requests, model={"expert_bytes": [2**20] * 3}, environment={"model": MARKUP}
    )


def pixel(canvas, column, row):
    return canvas.evaluate(
        "(c, [x, y]) => [...c.getContext('2d').getImageData(x, y, 1, 1).data]", [column, row]
    )


def test_heat_maps_show_the_counts_and_labels_stay_text(open_report, trace):
    page = open_report(trace)
    assert page.inner_text("h1") == MARKUP
    assert page.locator("#injected").count() == 0
    assert page.locator("#labels figcaption").all_inner_texts() == ["chat 50 tokens", f"{MARKUP} 20 tokens"]
    prefill, decode = page.locator("#phases canvas").all()
    assert prefill.bounding_box()["y"] == decode.bounding_box()["y"]

    page.select_option("#group", label=MARKUP)
    assert sum(pixel(decode, 7, 0)) > sum(pixel(decode, 0, 0)) + 500
    box = decode.bounding_box()
    decode.hover(position={"x": box["width"] - 3, "y": box["height"] - 3})
    assert page.inner_text("#tip") == "layer 2, expert 7: 20 tokens, 4.00×"  # noqa: RUF001
    shared = np.isin(random_routes(60)[10:], (6, 7)).mean()
    assert page.locator("#overlap td").all_inner_texts()[:2] == ["100%", f"{shared:.0%}"]


def test_the_curves_say_what_trace_size_says(project, open_report, trace):
    page = open_report(trace, "--bandwidth", "1GB/s")
    assert page.locator("#rate polyline").count() == page.locator("#moved polyline").count() == 5
    page.fill("#budget", "11")
    assert page.inner_text("#budget-text") == "12 MiB, 50.0% of all experts"
    answer = project.run(
        "trace", "size", trace, "--budget", "12MiB", "--bandwidth", "1GB/s", "--format", "json"
    ).json
    for scope, point in ("shared", answer), ("split", answer["split"]):
        page.select_option("#scope", scope)
        cells = page.locator("#policies tbody tr").first.locator("td").all_inner_texts()
        assert (cells[0], cells[3]) == (
            f"{point['decode_hit_rate']:.1%}",
            f"{point['transfer_ms_per_token']:.2f} ms",
        )
    page.locator("#slots rect").first.hover()
    assert page.inner_text("#tip").startswith(f"layer 0: {answer['split']['slots'][0]} slots")
    page.fill("#budget", "0")
    assert "cannot hold one step" in page.inner_text("#slots-title")


def test_a_trace_without_decode_fits_a_phone(project, open_report):
    page = open_report(save_trace(project.root / "p", [("only", 5, random_routes(5, layers=1))]))
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.inner_text("#phases .empty") == "no tokens"
    assert "NaN" not in page.inner_html("main")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
