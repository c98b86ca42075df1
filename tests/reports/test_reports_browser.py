"""Reports in headless Chromium, on a phone, on a desk and on paper."""

import shutil

import pytest
from made_up_findings import fit, outside_predictions, over_time, validation

from genoval.reports import write_reports

LONG = "interval_from_first_to_second_calving_in_days_adjusted_for_season"
EXAMPLES = {
    "ten traits": lambda: validation([LONG, "<b>x</b>", *"abcdefgh"], ["pedigree", "single-step"]),
    "long name": lambda: validation([LONG], [LONG, "b"], intervals=["calibrated", "boot"]),
    "100,000 focal": lambda: validation(focal=100_000),
    "over time": over_time,
    "outside": outside_predictions,
    "fit": lambda: fit("xyz", "ab"),
}
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
CLIPPED_LABELS = """[...document.querySelectorAll("svg text")].filter(text => {
    const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
    return inner.left < outer.left - 2 || inner.right > outer.right + 2
        || inner.top < outer.top - 2 || inner.bottom > outer.bottom + 2;
}).map(text => text.textContent)"""
A4_TEXT_WIDTH = 672


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (program := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=["--disable-gpu"])
        yield browser
        browser.close()


def test_pages_are_self_contained_and_fit_their_width(browser, tmp_path):
    page, complaints, requests, addresses = browser.new_page(), [], [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    for number, (name, make) in enumerate(EXAMPLES.items()):
        findings, path = make(), tmp_path / f"{number}.html"
        findings.provenance.update(command=f"genoval fit --out {LONG * 2}", inputs={LONG: "0f" * 32})
        write_reports(findings, [path])
        addresses.append(path.as_uri())
        page.goto(path.as_uri())
        assert page.locator("svg").count() > 0 and page.locator("script").count() == 0
        for medium, width in (("screen", 390), ("screen", 1280), ("print", A4_TEXT_WIDTH)):
            page.emulate_media(media=medium)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(OVERFLOW) == 0, (name, width)
            assert page.evaluate(CLIPPED_LABELS) == [], (name, width)
    assert complaints == []
    assert requests == addresses
