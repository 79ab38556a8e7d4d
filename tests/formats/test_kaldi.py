from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from sepcli.formats.kaldi import KaldiTrack, format_tables


def format_utt2spk(*recordings):
    tracks = [
        KaldiTrack(f"call {index}", number, speaker, Path("a.wav"))
        for index, speakers in enumerate(recordings)
        for number, speaker in enumerate(speakers, 1)
    ]
    return [line.split() for line in format_tables(tracks)["utt2spk"].splitlines()]


def test_unknown_speakers_differ_between_recordings_and_named_ones_do_not():
    rows = format_utt2spk(["ann", "voice1"], ["ann", "voice1"])
    assert [speaker for _, speaker in rows] == ["ann", "ann", "call_0_voice1", "call_1_voice1"]
    assert [speaker for _, speaker in format_utt2spk(["other", "other"])] == ["other", "other_2"]


@given(st.lists(st.text("ab+&- ._2é", min_size=1, max_size=4), min_size=1, unique=True))
def test_distinct_names_get_distinct_ids_in_kaldis_order(names):
    rows = format_utt2spk(names, names)
    speaker_ids = [speaker for _, speaker in rows]
    assert len(set(speaker_ids)) == len(names)
    assert (rows, speaker_ids) == (sorted(rows), sorted(speaker_ids))
