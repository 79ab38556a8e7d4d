"""The listening page. The tests that take `browser_page` run it in Chromium, if that is on PATH."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from result_fixtures import RATE, generate_noise

from sepcli.features.recording import Samples
from sepcli.metrics.segments import SummedRecording
from sepcli.metrics.signals import AlignedSignals
from sepcli.models.labels import Span
from sepcli.plotting import page
from sepcli.plotting.page import ListeningPage, PageEntry
from sepcli.plotting.style import Figure

OFFSET_S, DURATION_S = 100, 40
MARKUP_NAME = '</title><img src=x onerror="document.title=1">'
TURNS = [Span(100, 112, "ann"), Span(110, 125, MARKUP_NAME), Span(130, 140, "ann")]
ACTIVE_AUDIO = "document.querySelector('#r0 figure:not([hidden]) audio')"


@pytest.fixture(scope="module")
def entry():
    times = OFFSET_S + np.arange(DURATION_S * RATE) / RATE
    masks = [
        sum((times >= turn.start) & (times < turn.end) for turn in TURNS if turn.label == name) > 0
        for name in ("ann", MARKUP_NAME)
    ]
    tracks = [Samples(generate_noise(seed, DURATION_S) * mask, RATE) for seed, mask in enumerate(masks)]
    report = {
        "speakers": ["ann", MARKUP_NAME],
        "route": "conversation",
        "route_reason": "speakers take turns",
        "speaker_count_confidence": 0.93,
        "turn_confidences": [0.6, 0.99, 0.2],
    }
    return PageEntry(
        "call",
        report,
        AlignedSignals(OFFSET_S, [], SummedRecording(tracks), tracks),
        TURNS,
        [],
        Figure((1, 1)),
    )


def render_page(*entries):
    listening_page = ListeningPage([entry.id for entry in entries], {}, "der")
    for entry in entries:
        listening_page.add_entry(entry)
    return listening_page.render_html()


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def browser_page(browser, entry, tmp_path):
    """Fails on any script error, policy violation or request for another file."""
    path = tmp_path / "page.html"
    path.write_text(render_page(entry, replace(entry, id="second", initial_time=120)), "utf-8")
    tab, errors, urls = browser.new_page(offline=True), [], []
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("console", lambda message: errors.append(message.text))
    tab.on("request", lambda request: urls.append(request.url))
    tab.goto(path.as_uri())
    yield tab
    assert (errors, tab.title()) == ([], "sepcli results")
    assert [url for url in urls if not url.startswith("data:")] == [path.as_uri()]
    tab.close()


def wait_until_playing(tab):
    """Returns the time at which the latest played range starts."""
    tab.wait_for_function(
        f"() => {ACTIVE_AUDIO}.played.length && !{ACTIVE_AUDIO}.paused && !{ACTIVE_AUDIO}.seeking"
    )
    return tab.evaluate(f"{ACTIVE_AUDIO}.played.start({ACTIVE_AUDIO}.played.length - 1)")


def count_playing(tab):
    return tab.evaluate("[...document.querySelectorAll('audio')].filter((audio) => !audio.paused).length")


def test_a_click_on_the_timeline_plays_that_moment_and_the_switch_keeps_it(browser_page):
    browser_page.locator("#r0 rect.turn").nth(1).click()
    assert wait_until_playing(browser_page) == pytest.approx(17.5, abs=0.2)
    assert browser_page.evaluate(f"{ACTIVE_AUDIO}.duration") == pytest.approx(DURATION_S, abs=0.6)
    browser_page.locator("#r0").get_by_label("s1 (ann)").check()
    switch_time = browser_page.evaluate("document.querySelector('audio').currentTime")
    wait_until_playing(browser_page)  # Chromium counts the first range of a newly loaded element from 0
    assert switch_time - 0.01 <= browser_page.evaluate(f"{ACTIVE_AUDIO}.currentTime") < switch_time + 10
    assert browser_page.locator("#r0 figure:visible").text_content() == "s1 (ann)"
    assert count_playing(browser_page) == 1


def test_review_lists_play_their_items(browser_page):
    overlaps, uncertain = (
        browser_page.locator(f"#r0 .{name} button") for name in ("overlaps", "uncertain-turns")
    )
    assert overlaps.all_text_contents() == [f"1:50.0 2.0 s {MARKUP_NAME} + ann"]
    assert uncertain.all_text_contents() == [
        "2:10.0 10.0 s ann, confidence 20%",
        "1:40.0 12.0 s ann, confidence 60%",
    ]
    uncertain.first.click()
    assert wait_until_playing(browser_page) == pytest.approx(29, abs=0.1)
    browser_page.locator("#r1 .overlaps button").click()
    browser_page.wait_for_function(f"() => {ACTIVE_AUDIO}.paused")
    assert count_playing(browser_page) == 1


def test_zoom_follows_the_playhead_and_keeps_click_times(browser_page):
    browser_page.locator("#r1").get_by_text("Zoom in").click()
    ticks = browser_page.locator("#r1 .ticks span").all_text_contents()
    assert "2:00" in ticks and "1:45" not in ticks
    browser_page.locator("#r0").get_by_text("Zoom in").click()
    browser_page.locator("#r0 rect.turn").last.click()
    assert wait_until_playing(browser_page) == pytest.approx(35, abs=0.2)


def test_the_report_is_shown_and_its_newer_keys_are_optional(entry):
    html = render_page(entry)
    assert "Route: conversation (speakers take turns)" in html and "speakers: 2 (confidence 93%)" in html
    for report in ({}, {"turn_confidences": [0.1]}):
        html = render_page(replace(entry, report=report))
        assert "no confidences" in html and "Overlaps (1)" in html and "Route" not in html


def test_a_full_page_only_lists_further_results(entry, monkeypatch):
    monkeypatch.setattr(page, "MAX_BYTES", 1000)
    html = render_page(entry, replace(entry, id="second"))
    assert html.count("<audio") == 3 and "<td>second</td>" in html
