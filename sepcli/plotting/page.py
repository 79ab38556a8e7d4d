"""The listening page: one HTML file that embeds its audio, script and style, and loads nothing."""

import hashlib
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import read_text
from typing import Any

from sepcli.features.recording import Recording
from sepcli.metrics.measures import TITLES
from sepcli.metrics.segments import find_overlaps
from sepcli.metrics.signals import AlignedSignals
from sepcli.metrics.summary import MixtureScores, compute_means, estimate_means
from sepcli.metrics.tables import INTERVAL_TITLE, format_estimate, format_value
from sepcli.models.labels import Span
from sepcli.plotting.page_audio import encode_audio, measure_peak
from sepcli.plotting.style import Figure, encode_figure, get_colour, shorten_text
from sepcli.runtime.parallel import ordered_map

MAX_BYTES = 64 * 2**20
"""A result that would take the page past this size is only listed, unless it is the first."""
MIN_BYTES_PER_SECOND = 4000
"""A lower estimate of a recording's share of the page, by which it is refused before it is encoded."""
MAX_DURATION_S = 12 * 3600
"""Browsers limit a data URL to 512 MB."""
MAX_LISTED_RESULTS = 1000
MAX_TEXT_LENGTH = 400
PEAK_LEVEL = 0.9
UNCERTAIN_CONFIDENCE = 0.7
"""A turn with a lower confidence is listed for review."""


@dataclass(frozen=True)
class PageEntry:
    """One result on the page. Times are those of the whole recording, also for an excerpt."""

    id: str
    report: Mapping[str, Any]
    signals: AlignedSignals
    turns: Sequence[Span]
    reference_turns: Sequence[Span]
    spectrograms: Figure
    initial_time: float | None = None

    @property
    def duration(self) -> float:
        return self.signals.mixture.length / self.signals.mixture.rate

    def get_confidences(self) -> list[float] | None:
        """One for each turn, or None if the report has none or the turns were edited since."""
        values = self.report.get("turn_confidences")
        is_valid = isinstance(values, list) and all(isinstance(value, int | float) for value in values)
        return values if is_valid and values and len(values) == len(self.turns) else None


def _escape_text(value: object) -> str:
    return escape(shorten_text(str(value), MAX_TEXT_LENGTH))


def _build_data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(data).decode()}"


def _format_time(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return (f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)) + f":{tenths / 10:04.1f}"


def _format_measures(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{title} {format_value(key, values[key])}" for key, title in TITLES.items() if key in values
    )


def _render_summary(entry: PageEntry, scores: MixtureScores | None) -> Iterator[str]:
    report, start = entry.report, entry.signals.start
    details = [f"{_format_time(start)} to {_format_time(start + entry.duration)}"]
    if entry.turns:
        confidence = report.get("speaker_count_confidence")
        suffix = f" (confidence {confidence:.0%})" if isinstance(confidence, int | float) else ""
        details += [
            f"speakers: {len({turn.label for turn in entry.turns})}{suffix}",
            f"turns: {len(entry.turns)}",
        ]
    details += [f"{name} {label}" for name, label in (scores.conditions.items() if scores else ())]
    if scores:
        yield f"<p>{_format_measures(compute_means([scores]))}</p>"
    yield f'<p class="secondary">{_escape_text(" · ".join(details))}</p>'
    if "route" in report:
        reason = f" ({report['route_reason']})" if report.get("route_reason") else ""
        yield f'<p class="secondary">Route: {_escape_text(f"{report['route']}{reason}")}</p>'
    yield from (f'<p class="warning">{_escape_text(warning)}</p>' for warning in report.get("warnings", ()))


def _list_signals(entry: PageEntry, scores: MixtureScores | None) -> Iterator[tuple[str, str, Recording]]:
    """(name, caption, recording) for the mixture, then each track followed by its reference."""
    yield "mixture", "", entry.signals.mixture
    speakers, transcripts = (
        dict(enumerate(entry.report.get(key, ()))) for key in ("speakers", "transcripts")
    )
    sources = {
        source["track"]: (index, source) for index, source in enumerate(scores.sources if scores else ())
    }
    for index, track in enumerate(entry.signals.tracks):
        name = f"s{index + 1}"
        reference_index, source = sources.get(name, (None, {}))
        caption = [_format_measures(source), f"“{transcripts[index]}”" if transcripts.get(index) else ""]
        yield (
            f"{name} ({speakers[index]})" if index in speakers else name,
            "; ".join(filter(None, caption)),
            track,
        )
        if reference_index is not None:
            transcript = f"“{source['transcript']}”" if "transcript" in source else ""
            yield f"reference for {name}", transcript, entry.signals.references[reference_index]


def _render_player(entry: PageEntry, scores: MixtureScores | None, group: str, jobs: int) -> Iterator[str]:
    """All the signals share one gain, so that their levels are comparable."""
    names, captions, recordings = zip(*_list_signals(entry, scores), strict=True)
    gain = PEAK_LEVEL / max(*ordered_map(measure_peak, recordings, jobs), 1e-9)
    yield '<div class="switch" role="radiogroup" aria-label="Signal to play">'
    for index, name in enumerate(names):
        attributes = (
            f'type="radio" name="{group}" value="{index}" autocomplete="off"{"" if index else " checked"}'
        )
        yield f"<label><input {attributes}> {_escape_text(name)}</label>"
    yield "</div>"
    encoded = ordered_map(lambda recording: encode_audio(recording, gain), recordings, jobs)
    for name, audio in zip(names, encoded, strict=True):
        yield (
            f"<figure><figcaption>{_escape_text(name)}</figcaption>"
            f'<audio controls preload="none" src="{_build_data_url(*audio)}"></audio></figure>'
        )
    for name, caption in zip(names, captions, strict=True):
        if caption:
            yield f"<p><b>{_escape_text(name)}</b>: {_escape_text(caption)}</p>"


def _render_timeline(entry: PageEntry) -> Iterator[str]:
    """An SVG whose x unit is the second, and whose y unit is the row of a speaker."""
    start, confidences = entry.signals.start, entry.get_confidences() or [1.0] * len(entry.turns)
    labels = dict.fromkeys(
        [*map(str, entry.report.get("speakers", ())), *(turn.label for turn in entry.turns)]
    )
    active_labels = {turn.label for turn in entry.turns}
    rows = {label: row for row, label in enumerate(label for label in labels if label in active_labels)}
    reference_rows = {
        label: len(rows) + row
        for row, label in enumerate(dict.fromkeys(t.label for t in entry.reference_turns))
    }
    row_count = len(rows) + len(reference_rows)

    def render_turn(turn: Span, row: int, attributes: str, note: str = "") -> str:
        title = _escape_text(f"{turn.label}, {_format_time(turn.start)} to {_format_time(turn.end)}{note}")
        box = f'x="{turn.start - start:.3f}" width="{turn.end - turn.start:.3f}" y="{row + 0.15:.2f}" height="0.7"'
        return f"<rect {attributes} {box}><title>{title}</title></rect>"

    yield '<div class="timeline"><div class="labels">'
    yield from (f"<div>{_escape_text(label)}</div>" for label in rows)
    yield from (f'<div class="secondary">reference {_escape_text(label)}</div>' for label in reference_rows)
    yield '</div><div class="viewport"><div class="content"><div class="ticks"></div>'
    yield (
        f'<svg role="img" aria-label="Turns" viewBox="0 0 {entry.duration:.3f} {row_count}" '
        f'preserveAspectRatio="none" style="--rows: {row_count}">'
    )
    for first, last in find_overlaps(entry.turns):
        yield f'<rect class="overlap" x="{first - start:.3f}" width="{last - first:.3f}" height="{len(rows)}"/>'
    for turn, confidence in zip(entry.turns, confidences, strict=True):
        kind, note = (
            ("turn uncertain", f", confidence {confidence:.0%}")
            if confidence < UNCERTAIN_CONFIDENCE
            else ("turn", "")
        )
        yield render_turn(
            turn, rows[turn.label], f'class="{kind}" color="{get_colour(rows[turn.label])}"', note
        )
    yield from (
        render_turn(turn, reference_rows[turn.label], 'class="reference"') for turn in entry.reference_turns
    )
    yield '</svg><div class="playhead"></div></div></div></div>'
    yield (
        '<p class="toolbar"><button data-zoom="4">Zoom in</button> <button data-zoom="0.25">Zoom out</button> '
        '<span class="secondary">Click the timeline to play from there. '
        "Overlaps are shaded, and uncertain turns are hollow.</span></p>"
    )


def _render_review_list(kind: str, title: str, items: Sequence[Span], offset: float) -> Iterator[str]:
    yield f'<div class="{kind}"><h3>{title} ({len(items)})</h3><ul>'
    for item in items:
        yield (
            f'<li><button data-time="{item.start - offset:.3f}"><time>{_format_time(item.start)}</time> '
            f'<span class="secondary">{item.end - item.start:.1f} s</span> {_escape_text(item.label)}</button></li>'
        )
    yield "</ul></div>"


def _label_overlaps(turns: Sequence[Span]) -> Iterator[Span]:
    """Each overlap, labelled with its speakers."""
    pending, active = sorted(turns, key=lambda turn: turn.start, reverse=True), list[Span]()
    for start, end in find_overlaps(turns):
        while pending and pending[-1].start < end:
            active.append(pending.pop())
        active = [turn for turn in active if turn.end > start]
        yield Span(start, end, " + ".join(sorted({turn.label for turn in active})))


def _render_review(entry: PageEntry) -> Iterator[str]:
    yield '<div class="review">'
    yield from _render_review_list(
        "overlaps", "Overlaps", list(_label_overlaps(entry.turns)), entry.signals.start
    )
    if confidences := entry.get_confidences():
        items = [
            Span(turn.start, turn.end, f"{turn.label}, confidence {confidence:.0%}")
            for turn, confidence in sorted(
                zip(entry.turns, confidences, strict=True), key=lambda pair: pair[1]
            )
            if confidence < UNCERTAIN_CONFIDENCE
        ]
        yield from _render_review_list("uncertain-turns", "Uncertain turns", items, entry.signals.start)
    else:
        yield "<div><h3>Uncertain turns</h3>"
        yield '<p class="secondary">The report has no confidences for these turns.</p></div>'
    yield "</div>"


class ListeningPage:
    """Results appear in the order in which they are added."""

    def __init__(self, ranking: Sequence[str], scores: Mapping[str, MixtureScores], measure: str) -> None:
        """`ranking` has every id, worst first by `measure` if there are `scores`."""
        self._ranking, self._scores, self._measure = ranking, scores, measure
        self._sections: dict[str, str] = {}
        self._size = 0

    def _has_capacity(self, byte_count: float) -> bool:
        return not self._sections or self._size + byte_count <= MAX_BYTES

    def add_entry(self, entry: PageEntry, jobs: int = 1) -> bool:
        """Add a section, unless it exceeds `MAX_BYTES` or `MAX_DURATION_S`. Returns whether it was added."""
        if entry.duration > MAX_DURATION_S or not self._has_capacity(MIN_BYTES_PER_SECOND * entry.duration):
            return False
        index, scores, start = len(self._sections), self._scores.get(entry.id), entry.signals.start
        image = _build_data_url("image/jpeg", encode_figure(entry.spectrograms, "jpg"))
        section = "\n".join(
            [
                f'<section id="r{index}" data-start="{start:.3f}" data-duration="{entry.duration:.3f}" '
                f'data-initial-time="{(entry.initial_time or start) - start:.3f}">',
                f"<h2>{index + 1}. {_escape_text(entry.id)}</h2>",
                *_render_summary(entry, scores),
                *_render_player(entry, scores, f"signal{index}", jobs),
                *(_render_timeline(entry) if entry.turns or entry.reference_turns else ()),
                *(_render_review(entry) if entry.turns else ()),
                f"<details{'' if entry.turns else ' open'}><summary>Spectrograms</summary>",
                f'<img alt="Spectrograms and mask" src="{image}"></details></section>',
            ]
        )
        if not self._has_capacity(len(section)):
            return False
        self._sections[entry.id] = section
        self._size += len(section)
        return True

    def _render_index(self) -> Iterable[str]:
        order = f"worst {TITLES[self._measure]} first" if self._scores else "those with warnings first"
        yield f"<p>{len(self._sections)} of {len(self._ranking)} results, {order}.</p>"
        if estimates := estimate_means(list(self._scores.values()), list(TITLES)):
            means = ", ".join(
                f"{TITLES[key]} {format_estimate(key, value)}" for key, value in estimates.items()
            )
            yield f"<p>Mean, with its {INTERVAL_TITLE} where there is one: {means}. Ratios are in dB.</p>"
        indices = {id: index for index, id in enumerate(self._sections)}
        yield f"<details><summary>List of {min(len(self._ranking), MAX_LISTED_RESULTS)}</summary><table>"
        for id in self._ranking[:MAX_LISTED_RESULTS]:
            name = f'<a href="#r{indices[id]}">{_escape_text(id)}</a>' if id in indices else _escape_text(id)
            values = _format_measures(compute_means([self._scores[id]])) if id in self._scores else ""
            yield f"<tr><td>{name}</td><td>{values}</td></tr>"
        yield "</table></details>"

    def render_html(self) -> str:
        script, style = (
            read_text("sepcli.plotting", name, encoding="utf-8") for name in ("page.js", "page.css")
        )
        script_hash = b64encode(hashlib.sha256(script.encode()).digest()).decode()
        policy = (
            f"default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'unsafe-inline'; "
            "img-src data:; media-src data:"
        )
        is_single_section = len(self._ranking) == len(self._sections) == 1
        return "\n".join(
            [
                '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
                '<meta name="viewport" content="width=device-width, initial-scale=1">',
                f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
                f"<title>sepcli results</title>\n<style>{style}</style>\n<h1>sepcli results</h1>",
                *(() if is_single_section else self._render_index()),
                *self._sections.values(),
                f"<script>{script}</script>\n</html>\n",
            ]
        )
