from dataclasses import replace

import numpy as np
import pytest
from conversation_fixtures import (
    RATE,
    TURNS,
    compute_overlap_gain,
    compute_si_sdr,
    concatenate_speech,
    extract_intervals,
    render_sources,
)

from sepcli import api
from sepcli.errors import SepcliError
from sepcli.features.recording import Samples
from sepcli.models.labels import Span

VOICES = render_sources()
MIX = VOICES.sum(axis=0)
QUICK = {"effort": "low"}


@pytest.fixture(scope="module")
def separator():
    return api.load(**QUICK)


@pytest.fixture(scope="module")
def enrolled():
    """Enrolled on other sentences than the conversation's."""
    return api.enrol(
        {name: [(concatenate_speech(name)[-15 * RATE :], RATE)] for name in ("ann", "bob", "cal")}, **QUICK
    )


def test_turns_give_intact_solos_and_separated_overlaps(separator):
    tracks, report = separator(MIX, RATE, turns=[*TURNS, Span(90, 95, "late")])
    assert report["speakers"] == ["ann", "bob"]
    assert compute_overlap_gain(tracks, VOICES) > 7
    solos = (0, 4.5), (8, 10), (13.5, 14.5), (18, 22)
    np.testing.assert_allclose(
        extract_intervals(tracks, *solos), extract_intervals(VOICES, *solos), atol=1e-6
    )
    np.testing.assert_allclose(tracks.sum(axis=0), MIX, atol=1e-6)


def test_overlaps_and_a_back_channel_that_the_turns_miss_are_found(separator):
    voices = render_sources([*TURNS, Span(19, 20, "ann")])
    plain = [Span(0.3, 6.4, "ann"), Span(6.6, 11.2, "bob"), Span(11.2, 16.5, "ann"), Span(16.5, 21.5, "bob")]
    tracks, _ = separator(voices.sum(axis=0), RATE, turns=plain)
    assert compute_overlap_gain(tracks, voices) > 6
    assert compute_overlap_gain(tracks, voices, [(19, 20)]) > 4


def test_nothing_given_finds_turns_and_models_on_any_number_of_threads(separator):
    found = separator.stream(Samples(MIX, RATE), jobs=2)
    tracks = np.hstack([block.tracks for block in found.blocks])
    assert compute_overlap_gain(tracks, VOICES) > 6
    assert list(found.models) == found.report["speakers"] == ["voice1", "voice2"]
    assert [turn.label for turn in found.turns] == ["voice1", "voice2"] * 2
    times = [[(turn.start, turn.end) for turn in turns] for turns in (found.turns, TURNS)]
    np.testing.assert_allclose(*times, atol=1.4)
    np.testing.assert_allclose(tracks, separator(MIX, RATE)[0], atol=1e-6)


def test_a_third_person_who_is_never_alone_gets_a_track_and_a_warning(separator):
    turns = [*TURNS, Span(18.5, 21.5, "cal"), Span(6, 6.7, "cal")]
    voices = render_sources(turns)
    tracks, report = separator(voices.sum(axis=0), RATE, turns=turns)
    assert report["speakers"] == ["ann", "bob", "cal"]
    assert ["three or more" in report["warnings"][0], "cal speaks alone" in report["warnings"][1]] == [
        True
    ] * 2
    assert compute_overlap_gain(tracks[1:], voices[1:], [(18.5, 21.5)]) > 1
    assert not extract_intervals(tracks[2], (0, 5.5), (7.2, 18)).any()


@pytest.mark.parametrize("samples", [concatenate_speech("bob")[: 15 * RATE], np.zeros(15 * RATE, np.float32)])
def test_one_talker_or_silence_comes_back_intact(separator, samples):
    tracks, report = separator(samples, RATE)
    np.testing.assert_allclose(tracks[0], samples, atol=1e-7)
    assert not tracks[1].any() and "warnings" not in report


def test_a_stated_count_is_obeyed(separator):
    assert separator(MIX, RATE, num_speakers=1)[1]["speaker_count"] == 1
    tracks, report = separator(MIX, RATE, num_speakers=3)
    assert (report["speaker_count"], report["speaker_count_confidence"], len(tracks)) == (3, 1.0, 3)


def test_given_turns_come_back_unchanged_and_kept_turns_gate_exactly(separator):
    assert separator.stream(Samples(MIX, RATE), turns=TURNS).turns == TURNS
    wrong_turns = [Span(0, 3, "x"), Span(3, 22, "y")]
    tracks, _ = separator(MIX, RATE, turns=wrong_turns, keep_turns=True)
    np.testing.assert_allclose(
        extract_intervals(tracks[1], (3.1, 22)), extract_intervals(MIX, (3.1, 22)), atol=1e-6
    )


def test_a_few_turns_name_the_rest(separator):
    separation = separator.stream(Samples(MIX, RATE), turns=[Span(1, 3, "Ann Lee"), Span(8, 10, "Bob")])
    assert separation.report["speakers"] == ["Ann Lee", "Bob"]
    assert separation.turns[-1].label == "Bob" and separation.turns[-1].end > 21
    assert len(separation.report["turn_confidences"]) == len(separation.turns)


def test_more_than_two_names_give_a_track_each(enrolled):
    tracks, report = enrolled(MIX, RATE, ("cal", "bob", "ann"))
    assert report["speakers"] == ["cal", "bob", "ann"] and not tracks[0].any()
    assert compute_overlap_gain(tracks[:0:-1], VOICES) > 6


def test_a_short_conversation_of_enrolled_speakers_is_diarized(enrolled):
    separation = enrolled.stream(Samples(extract_intervals(MIX, (1, 11)), RATE), ("ann", "bob"))
    assert separation.report["route"] == "conversation"
    assert (separation.turns[0].label, separation.turns[-1].label) == ("ann", "bob")


def test_continuous_overlap_takes_the_mixture_route(separator):
    assert (
        separator(concatenate_speech("ann")[: 5 * RATE] + concatenate_speech("bob")[: 5 * RATE], RATE)[1][
            "route"
        ]
        == "mixture"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_speakers": 0}, "num_speakers=0"),
        ({"min_speakers": 3, "max_speakers": 2}, "min_speakers=3 exceeds"),
        ({"keep_turns": True}, "needs turns"),
        ({"turns": [(0, 1, "ann")]}, "must be a Span"),
        ({"turns": TURNS, "num_speakers": 1}, "turns of 2 speakers"),
    ],
)
def test_invalid_arguments_are_named(separator, options, message):
    with pytest.raises(SepcliError, match=message):
        separator(MIX, RATE, **options)


@pytest.mark.parametrize(
    ("names", "turns", "expected"),
    [
        (("bob", "ann"), None, ["bob", "ann"]),
        (("bob", "other"), None, ["bob", "other"]),
        (None, [replace(turn, label=turn.label.upper()) for turn in TURNS], ["ann", "bob"]),
    ],
)
def test_enrolled_speakers_keep_their_tracks_while_the_level_drifts(enrolled, names, turns, expected):
    voices = VOICES * np.geomspace(0.5, 2, VOICES.shape[1], dtype=np.float32)
    tracks, report = enrolled(voices.sum(axis=0), RATE, names, turns=turns)
    assert report["speakers"] == expected
    assert compute_overlap_gain(tracks, voices if expected[0] == "ann" else voices[::-1]) > 6


@pytest.mark.parametrize(("name", "track"), [("ann", 0), ("bob", 1)])
def test_a_lone_talker_is_the_known_voice_or_the_other(enrolled, name, track):
    tracks, report = enrolled(concatenate_speech(name)[: 13 * RATE], RATE, ("ann", "other"))
    assert report["speakers"] == ["ann", "other"]
    assert (
        compute_si_sdr(tracks[track], concatenate_speech(name)[: 13 * RATE]) > 60
        and not tracks[1 - track].any()
    )


def test_algonquin_gives_posteriors_for_every_frame():
    found = api.load(algonquin=True, **QUICK).stream(Samples(MIX, RATE), turns=TURNS)
    blocks = list(found.blocks)
    means, variances = (
        np.hstack([block.frames[f"posterior_{name}"] for block in blocks]) for name in ("mean", "variance")
    )
    assert means.shape == variances.shape == (2, len(MIX) // 256 + 1, 160)
    assert not variances[:, :250].any() and variances[:, 360:420].min() > 0
    assert means[1, :250].max() < means[0, :250].mean()
    assert compute_overlap_gain(np.hstack([block.tracks for block in blocks]), VOICES) > 6


@pytest.mark.parametrize(
    ("names", "turns", "message"),
    [
        (None, [Span(30, 40, "ann")], "none of its turns"),
        (None, [Span(0, 1, f"p{n}") for n in range(33)], "limit is 32"),
        (("other", "noise"), TURNS, "with a noise"),
    ],
)
def test_turns_that_cannot_be_followed_are_refused(separator, names, turns, message):
    with pytest.raises(SepcliError, match=message):
        separator(MIX, RATE, names, turns=turns)
