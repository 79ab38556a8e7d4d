"""Praat's TextGrid, as a transcript or as speaker turns."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from sepcli.errors import SepcliError
from sepcli.formats import labels
from sepcli.formats.text import read_text
from sepcli.models.labels import Span, Transcript

TURN_TEXT = "speech"
"""The text of an exported turn. Its speaker is the tier's name, so renaming takes one edit."""
_UTF16_MARKS = (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)
_SPEAKER_TIER = re.compile(r"speakers?|turns?|diari[sz]ation", re.IGNORECASE)
_ALIGNMENT_TIER = re.compile(r"(?:(.*) - )?(words|phones)")
"""The Montreal Forced Aligner's tier names."""
_MAX_NAME_WORDS = 3
_STATED_SIZE = re.compile(r"^[ \t]*(?:\w+: )?size = (\d{1,9})", re.MULTILINE)

type Tier = tuple[str, list[Span]]


def has_textgrid_header(path: Path) -> bool:
    """Whether the file starts as a TextGrid does, in UTF-8 or UTF-16."""
    with path.open("rb") as file:
        return b"ooTextFile" in file.read(128).replace(b"\0", b"")


def _read_tiers(path: Path) -> list[Tier]:
    """The name and non-empty intervals of each interval tier that has any. Names may repeat."""
    from praatio.utilities.textgrid_io import parseTextgridStr

    with path.open("rb") as file:  # Praat saves UTF-16 with a byte-order mark once any text is not ASCII
        text = read_text(path, encoding="UTF-16" if file.read(2) in _UTF16_MARKS else "UTF-8")
    text = re.sub(r"\r\n?", "\n", text)
    try:
        all_tiers = parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
        tiers = [
            (
                tier["name"].strip(),
                [Span(float(a), float(b), label.strip()) for a, b, label in tier["entries"]],
            )
            for tier in all_tiers
            if tier["class"] == "IntervalTier"
        ]
    except Exception as error:  # praatio lets any exception of its parser escape
        raise SepcliError(f"{path}: is not a TextGrid in Praat's text format, or is truncated") from error
    sizes = [int(size) for size in _STATED_SIZE.findall(text)]  # praatio ignores them
    if sum(sizes) > len(all_tiers) + sum(len(tier["entries"]) for tier in all_tiers):
        raise SepcliError(
            f"{path}: has fewer tiers or intervals than its `size` lines state, so is truncated"
        )
    if not tiers:
        raise SepcliError(f"{path}: has no interval tier")
    for name, spans in tiers:
        for span in spans:
            labels.check_span(span, f"{path}, tier {name[:40]!r}")
    return [(name, labelled) for name, spans in tiers if (labelled := [span for span in spans if span.label])]


def _select_tier(path: Path, tiers: Sequence[Tier]) -> list[Span]:
    if len(tiers) > 1:
        raise SepcliError(
            f"{path}: the tiers {tiers[0][0]!r} and {tiers[1][0]!r} may be different speakers; keep one "
            "speaker's tiers, named `words` and `phones`"
        )
    return tiers[0][1] if tiers else []


def read_transcript(path: Path) -> Transcript:
    """From the tiers whose names contain "word" and "phon", or else from the only tier."""
    tiers = _read_tiers(path)
    words, phones = (
        _select_tier(path, [tier for tier in tiers if kind in tier[0].lower()]) for kind in ("word", "phon")
    )
    if words or phones:
        return labels.create_transcript(words, phones)
    return labels.classify_spans(_select_tier(path, tiers))


def _has_name_texts(tier_name: str, spans: list[Span], tier_count: int) -> bool:
    """Whether the tier's texts are speakers' names, rather than a transcript or a mark."""
    texts = {span.label for span in spans}
    if TURN_TEXT in texts or _ALIGNMENT_TIER.fullmatch(tier_name):
        return False
    are_short = all(len(text.split()) <= _MAX_NAME_WORDS for text in texts)
    return bool(_SPEAKER_TIER.fullmatch(tier_name)) or (tier_count == 1 and len(texts) > 1 and are_short)


def read_turns(path: Path) -> list[Span]:
    """Each tier is a speaker, unless one tier's texts are the speakers' names."""
    tiers = _read_tiers(path)
    if name_tiers := [spans for name, spans in tiers if _has_name_texts(name, spans, len(tiers))]:
        return [span for spans in name_tiers for span in spans]
    turns = []
    for name, spans in tiers:
        alignment = _ALIGNMENT_TIER.fullmatch(name)
        if speaker := alignment[1] if alignment else name:
            turns += [Span(span.start, span.end, speaker) for span in spans]
    if tiers and not turns:
        raise SepcliError(f"{path}: names no speaker; give each speaker an interval tier with their name")
    return turns


def format_turns(turns: Iterable[Span], speakers: Sequence[str], duration_s: float) -> str:
    """A TextGrid with a tier for each of `speakers`, whose own turns must not overlap."""
    from praatio.utilities.textgrid_io import getTextgridAsStr

    entries = defaultdict(list)
    for turn in turns:
        entries[turn.label].append((turn.start, turn.end, TURN_TEXT))
    times = {"xmin": 0, "xmax": duration_s}
    tiers = [{"class": "IntervalTier", "name": name, "entries": entries[name], **times} for name in speakers]
    return getTextgridAsStr({"tiers": tiers, **times}, "long_textgrid", includeBlankSpaces=True)
