from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sepcli.errors import SepcliError
from sepcli.formats.rttm import format_rttm, get_by_recording_id, read_rttm
from sepcli.models.labels import Span

LINE = "SPEAKER call 1 1.5 2 <NA> <NA> ann <NA> <NA>"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("rttm") / "t.rttm"

    def read(text):
        path.write_bytes(text.encode())
        return read_rttm(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        LINE,
        f"\ufeffSpeaker turns of 3 May\r\n;; comment\r\n\r\n{LINE.replace('SPEAKER', 'speaker')}  \r\n",
        f"SPKR-INFO call 1 <NA> <NA> <NA> unknown ann <NA>\n{LINE}\n{LINE.replace(' 2 ', ' 0 ')}",
        LINE.replace(" ", ";").replace(".", ",") + "\n;;;;;\n",
        LINE.replace(" ", ","),
        LINE.replace(" ", "\t"),
        f'"{LINE}"',
    ],
)
def test_rttm_as_people_save_it(read, text):
    assert read(text) == {"call": [Span(1.5, 3.5, "ann")]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start,end\n1,2", "no SPEAKER lines"),
        ("SPEAKER call 1 1.5 2", "line 1: expected"),
        (LINE.replace("call", "my call"), "line 1: expected"),
        (LINE.replace(" 2 ", " -2 "), "negative"),
        (LINE.replace("1.5", "inf"), "the start"),
        (f"{LINE}\n{LINE[1:]}", "line 2"),
    ],
)
def test_refusals(read, text, cause):
    with pytest.raises(SepcliError, match=cause):
        read(text)


def test_written_turns_are_found_again_whatever_the_id(read):
    turns = read(format_rttm("my call", [Span(0.25, 1, "ann lee")]))
    assert (
        get_by_recording_id(turns, "my call")
        == get_by_recording_id(turns, "may/my call")
        == [Span(0.25, 1, "ann lee")]
    )
    assert get_by_recording_id(turns, "other") is None


def test_an_edited_name_overrides_the_exported_spelling(read):
    text = format_rttm("call", [Span(0, 1, "Zoë Lee")])
    assert text.split()[7:] == ["Zoë_Lee", "<NA>", "<NA>"]
    assert read(text.replace("Zoë_Lee", "Ann van Dam")) == {"call": [Span(0, 1, "Ann van Dam")]}


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.integers(0, len(LINE)), st.integers(0, 5), st.text('1.,;"\n\t -a', max_size=4))
def test_damaged_lines_are_read_or_refused(read, place, cut, text):
    with suppress(SepcliError):
        turns = read(LINE[:place] + text + LINE[place + cut :])
        assert all(0 <= turn.start < turn.end for spans in turns.values() for turn in spans)
