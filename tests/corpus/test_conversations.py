import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sepcli.corpus.conversations import COLLAR_S, MIN_REGION_S, find_single_speaker_regions
from sepcli.files.audio import read_audio
from sepcli.models.labels import Span
from sepcli.storage.features import read_features

turns = st.builds(
    lambda start, n, name: Span(start, start + n, name),
    st.integers(0, 20),
    st.integers(1, 6),
    st.sampled_from("abc"),
)


@given(st.lists(turns, max_size=8))
def test_regions_are_the_times_with_one_speaker(turns):
    regions = find_single_speaker_regions(turns)
    assert all(region.end - region.start >= MIN_REGION_S for region in regions)
    for time in np.arange(0.05, 26, 0.1):
        speakers = {turn.label for turn in turns if turn.start < time < turn.end}
        nearby = {turn.label for turn in turns if turn.start - COLLAR_S < time < turn.end + COLLAR_S}
        expected = list(speakers) if len(nearby) == 1 else []
        assert [region.label for region in regions if region.start < time < region.end] == expected


def test_featurize_enrols_the_people_of_a_labelled_conversation(sepcli, sound, tmp_path):
    samples, _ = read_audio(sound("call.wav", 64_000))
    (tmp_path / "call.txt").write_text("0.0\t2.0\tZoë Lee\n1.5\t4.0\tBob\n3.0\t3.2\tCal\n")
    log = sepcli("featurize", "call.wav", "--turns", "call.txt", "-o", "f.h5").stderr
    entries = read_features([tmp_path / "f.h5"]).list_entries()
    assert [(e.speaker, e.estimate_duration(), e.transcript) for e in entries] == [
        ("Bob", 0.8, None),
        ("Bob", 0.7, None),
        ("Zoë Lee", 1.4, None),
    ]
    np.testing.assert_array_equal(entries[0].open().read(0, 12_800), samples[33_600:46_400])
    assert "never speak alone for 0.5 s: Cal" in log
    error = sepcli(
        "featurize", "call.wav", sound("b.wav"), "--turns", "call.txt", "-o", "g.h5", status=1
    ).stderr
    assert "b: has no turns" in error
