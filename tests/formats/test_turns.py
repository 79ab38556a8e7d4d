from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sepcli.errors import SepcliError
from sepcli.formats import audacity, textgrid
from sepcli.formats.rttm import format_rttm
from sepcli.formats.turns import read_turns
from sepcli.models.labels import Span

NAMES = ['Zoë "Z" Lee', "李_明"]
TURNS = [Span(0.1, 1.3, NAMES[0]), Span(1, 2, NAMES[1]), Span(2.5, 3, NAMES[0])]
TEXTS = {
    "call.rttm": format_rttm("call", TURNS),
    "call.TextGrid": textgrid.format_turns(TURNS, NAMES, 3),
    "call.txt": audacity.format_labels(TURNS),
}


def write_short_textgrid(path, *tiers):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 3, "<exists>", len(tiers)]
    for name, texts in tiers:
        lines += ['"IntervalTier"', f'"{name}"', 0, 3, len(texts)]
        lines += [value for start, text in enumerate(texts) for value in (start, start + 1, f'"{text}"')]
    path.write_text("\n".join(map(str, lines)) + "\n")
    return path


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_turns_and_names_survive_every_format(tmp_path, name, encoding, newline):
    for path in (tmp_path / name, tmp_path / "call"):
        path.write_text(TEXTS[name], encoding, newline=newline)
        assert read_turns(path) == {"call": TURNS}


def test_praat_saves_non_ascii_names_as_utf16(tmp_path):
    (tmp_path / "call.TextGrid").write_text("\ufeff" + TEXTS["call.TextGrid"], "utf-16-be")
    assert read_turns(tmp_path / "call.TextGrid") == {"call": TURNS}


@pytest.mark.parametrize(
    "tiers",
    [
        [("Ann", ["hello there", "", "yes"]), ("Bob", ["", "x", ""])],
        [("Ann", ["speech"]), ("Bob", ["", "speech"]), ("Ann", ["", "", "speech"])],
        [("Mary", ["Ann", "Bob", "Ann"])],
        [("text", ["one", "two", "three"]), ("Speaker", ["Ann", "Bob", "Ann"])],
        [("Ann - words", ["a", "", "b"]), ("Bob - words", ["", "c"]), ("Bob - phones", ["", "k"])],
    ],
)
def test_textgrid_layouts(tmp_path, tiers):
    turns = read_turns(write_short_textgrid(tmp_path / "a.TextGrid", *tiers))
    assert turns == {"a": [Span(0, 1, "Ann"), Span(1, 2, "Bob"), Span(2, 3, "Ann")]}


def test_audacity_frequency_ranges_and_point_labels_are_ignored(tmp_path):
    (tmp_path / "a.txt").write_text("start\tend\tname\n0,5\t1,5\tAnn Lee\n\\\t80.0\t900.0\n2\t2\tcough\n")
    assert read_turns(tmp_path / "a.txt") == {"a": [Span(0.5, 1.5, "Ann Lee")]}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "0.0\t1.0\t\n", "has no text"),
        ("a.txt", "2.0\t1.0\tAnn\n", "line 1: start=2"),
        ("a.txt", "0.0\t1.0\tAnn\nBob\n", "line 2"),
        ("a.txt", "n/a\t1.0\tAnn\n1.0\t2.0\tBob\n", "line 1"),
        ("a.txt", "Ann spoke first", "Audacity"),
        ("a.TextGrid", "Ann", "not a TextGrid"),
        ("a.TextGrid", TEXTS["call.TextGrid"].rpartition("intervals [")[0], "truncated"),
    ],
)
def test_errors_name_the_file_and_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(SepcliError, match=f"{name}.*{cause}"):
        read_turns(tmp_path / name)


def test_a_directory_mixes_formats_and_refuses_a_conflict(tmp_path):
    (tmp_path / "may").mkdir()
    for name, text in {**TEXTS, "may/b.txt": "0.0\t1.0\tAnn", "notes.txt": "by Ann"}.items():
        (tmp_path / name).write_text(text)
    assert read_turns(tmp_path) == {"call": TURNS, "may/b": [Span(0, 1, "Ann")]}
    (tmp_path / "call.txt").write_text("0.0\t1.0\tAnn")
    with pytest.raises(SepcliError, match=r"call.TextGrid and .*call.txt give different turns"):
        read_turns(tmp_path)


@settings(max_examples=300)
@given(
    st.sampled_from(list(TEXTS)), st.floats(0, 1), st.integers(0, 40), st.text('19e.,"\n\t -=%a', max_size=5)
)
def test_corrupted_turns_are_read_or_refused(tmp_path_factory, name, position, deleted_count, inserted):
    text, path = TEXTS[name], tmp_path_factory.getbasetemp() / name
    index = int(position * len(text))
    path.write_text(text[:index] + inserted + text[index + deleted_count :])
    with suppress(SepcliError):
        turns = [turn for spans in read_turns(path).values() for turn in spans]
        assert all(0 <= turn.start < turn.end < float("inf") and turn.label for turn in turns)
