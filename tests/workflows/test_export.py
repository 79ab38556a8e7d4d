import csv
import json

import av
import conversation_fixtures
import numpy as np
import pytest
import soundfile
from praatio.textgrid import openTextgrid

from sepcli.corpus.corpus import find_entries
from sepcli.errors import SepcliError
from sepcli.files.audio import read_audio, write_wav
from sepcli.formats.rttm import format_rttm
from sepcli.formats.turns import read_turns
from sepcli.models.labels import Span
from sepcli.workflows.export import export_results

RATE = 16_000
TURNS = [Span(0, 1.25, "voice1"), Span(1, 2, "voice2"), Span(2.5, 3, "voice1")]
NAMES = {"voice1": "Zoë Lee", "voice2": "Bob"}
NAMED_TURNS = [Span(turn.start, turn.end, NAMES[turn.label]) for turn in TURNS]
TRACKS = np.float32(0.3 * np.sin(np.outer([0.1, 0.17], np.arange(3 * RATE)) ** 1.05))


def write_result(directory, id="call", tracks=TRACKS, turns=TURNS, rate=RATE, **report):
    for number, samples in enumerate(tracks, 1):
        write_wav(directory / f"s{number}/{id}.wav", samples, rate)
    (directory / "turns").mkdir(exist_ok=True)
    (directory / f"turns/{id}.rttm").write_text(format_rttm(id, turns))
    (directory / "report.jsonl").write_text(json.dumps({"id": id, "speakers": list(NAMES), **report}) + "\n")
    return directory


@pytest.fixture
def export(tmp_path):
    """Exports `tmp_path/out`, by default the result above, to `tmp_path/x`. Returns the relative paths."""

    def run(*formats, **options):
        if not (tmp_path / "out").exists():
            write_result(tmp_path / "out")
        paths = export_results([tmp_path / "out"], tmp_path / "x", formats=formats, **options)
        return [path.relative_to(tmp_path / "x").as_posix() for path in paths]

    return run


def read_manifest(directory):
    with (directory / "clips.csv").open(encoding="utf-8") as file:
        return [list(row.values()) for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("encoding", "codec", "tolerance"),
    [("wav", "pcm_f32le", 0), ("flac", "flac", 1e-6), ("mp3", "mp3", 0.03), ("opus", "opus", 0.06)],
)
def test_named_tracks(export, tmp_path, encoding, codec, tolerance):
    names = export("tracks", rename=NAMES, encoding=encoding)
    assert names == [f"call.Zoë Lee.{encoding}", f"call.Bob.{encoding}"]
    for name, expected in zip(names, TRACKS, strict=True):
        with av.open(tmp_path / "x" / name) as container:
            assert container.streams.audio[0].codec_context.codec.canonical_name == codec
        samples, rate = soundfile.read(tmp_path / "x" / name, dtype="float32")
        assert rate == (2 * RATE if encoding == "mp3" else RATE)
        assert np.std(samples[:: rate // RATE] - expected) <= tolerance


@pytest.mark.parametrize(
    ("encoding", "rate", "expected"), [("opus", 44_100, 48_000), ("mp3", 96_000, 48_000)]
)
def test_a_rate_that_the_codec_lacks_is_converted(export, tmp_path, encoding, rate, expected):
    write_result(tmp_path / "out", rate=rate)
    info = soundfile.info(tmp_path / "x" / export("tracks", encoding=encoding)[0])
    assert (info.samplerate, info.duration) == (expected, pytest.approx(3 * RATE / rate, abs=0.02))


def test_one_new_name_merges_two_tracks(export, tmp_path):
    assert export("tracks", "rttm", rename={"voice1": "Ann", "s2": "Ann"}) == ["call.Ann.wav", "call.rttm"]
    np.testing.assert_array_equal(read_audio(tmp_path / "x/call.Ann.wav")[0], TRACKS.sum(axis=0))
    assert read_turns(tmp_path / "x") == {"call": [Span(0, 2, "Ann"), Span(2.5, 3, "Ann")]}


def test_clips_and_their_manifest(export, tmp_path):
    export("clips", rename=NAMES)
    assert read_manifest(tmp_path / "x") == [
        ["call/0001.Zoë Lee.wav", "call", "Zoë Lee", "0.000", "1.250", "1.250", "0.250"],
        ["call/0002.Bob.wav", "call", "Bob", "1.000", "2.000", "1.000", "0.250"],
        ["call/0003.Zoë Lee.wav", "call", "Zoë Lee", "2.500", "3.000", "0.500", "0.000"],
    ]
    np.testing.assert_array_equal(read_audio(tmp_path / "x/call/0002.Bob.wav")[0], TRACKS[1, RATE : 2 * RATE])


def test_new_clips_replace_a_recordings_earlier_ones_only(export, tmp_path):
    export_results([write_result(tmp_path / "other", "may")], tmp_path / "x", formats=["clips"])
    export("clips")
    export("clips", rename=NAMES, only=["Bob"])
    listed = [row[0] for row in read_manifest(tmp_path / "x")]
    assert listed == [
        "call/0002.Bob.wav",
        "may/0001.voice1.wav",
        "may/0002.voice2.wav",
        "may/0003.voice1.wav",
    ]
    assert sorted((tmp_path / "x").rglob("*.wav")) == [tmp_path / "x" / name for name in listed]


def test_labels_are_read_by_praatio_and_by_turns(export, tmp_path):
    for name in export("textgrid", "audacity", "rttm", rename=NAMES):
        assert read_turns(tmp_path / "x" / name) == {"call": NAMED_TURNS}
    grid = openTextgrid(str(tmp_path / "x/call.TextGrid"), includeEmptyIntervals=True, reportingMode="error")
    assert (grid.tierNames, grid.maxTimestamp) == (("Zoë Lee", "Bob"), 3)
    assert [tuple(entry) for entry in grid.getTier("Bob").entries] == [
        (0, 1, ""),
        (1, 2, "speech"),
        (2, 3, ""),
    ]
    assert (tmp_path / "x/call.txt").read_text().splitlines()[1] == "1.000000\t2.000000\tBob"


def test_an_excerpts_labels_use_the_original_time(export, tmp_path):
    write_result(tmp_path / "out", start=90, end=93)
    export("textgrid", "clips")
    assert read_turns(tmp_path / "x")["call"][1] == Span(91, 92, "voice2")
    assert read_manifest(tmp_path / "x")[1][3:5] == ["91.000", "92.000"]


def test_a_kaldi_directory_has_a_segment_for_each_turn(export, tmp_path):
    export("kaldi", rename=NAMES)
    entries = find_entries([tmp_path / "x"])
    assert [(e.speaker, e.estimate_duration()) for e in entries] == [
        ("Bob", 1),
        ("Zoë_Lee", 1.25),
        ("Zoë_Lee", 0.5),
    ]
    np.testing.assert_allclose(entries[0].open().read(0, RATE), TRACKS[1, RATE : 2 * RATE], atol=1e-4)
    assert soundfile.info(entries[0].path).subtype == "PCM_16"
    assert (tmp_path / "x/text").read_text().split() == [entry.id for entry in entries]


def test_without_turns_each_track_with_a_signal_is_one_turn(export, tmp_path):
    write_result(tmp_path / "out", tracks=[TRACKS[0], 0 * TRACKS[1]], turns=[], speakers=["other", "other"])
    assert export("tracks", "clips") == [
        "call.other1.wav",
        "call.other2.wav",
        "call/0001.other1.wav",
        "clips.csv",
    ]


def test_clipping_gets_a_warning(export, tmp_path, caplog):
    write_result(tmp_path / "out", tracks=10 * TRACKS)
    export("tracks")
    assert "clipped" not in caplog.text
    samples, _ = read_audio(tmp_path / "x" / export("tracks", encoding="flac")[0])
    assert "clipped at full scale: 2" in caplog.text
    np.testing.assert_allclose(samples, (10 * TRACKS[0]).clip(-1, 1), atol=1e-5)


def test_a_name_stays_text_in_paths_and_cells(export, tmp_path):
    assert export("tracks", "clips", rename={"voice1": "=../a"}, only=["=../a"])[0] == "call.=.._a.wav"
    assert read_manifest(tmp_path / "x")[0][2] == "'=../a"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rename": {"voice3": "Cal"}}, "no speaker is named 'voice3'; choose from voice1, voice2"),
        ({"rename": NAMES, "only": ["voice1"]}, "--only: no speaker"),
        ({"rename": {"voice1": "ann", "voice2": "Ann"}}, "two outputs"),
        ({"encoding": "aac"}, "encoding='aac'"),
    ],
)
def test_a_refusal_writes_nothing(export, tmp_path, options, cause):
    with pytest.raises(SepcliError, match=cause):
        export("tracks", **options)
    assert not (tmp_path / "x").exists()


def test_edited_labels_are_not_replaced(export, tmp_path):
    export("audacity"), export("audacity")
    (tmp_path / "x/call.txt").write_text("0.0\t1.0\tAnn\n")
    with pytest.raises(SepcliError, match=r"call\.txt: was modified"):
        export("tracks", "audacity")
    assert not list((tmp_path / "x").glob("*.wav"))
    export("audacity", overwrite=True)
    assert read_turns(tmp_path / "x") == {"call": TURNS}


def test_the_correction_loop(sepcli, tmp_path):
    write_wav(
        tmp_path / "call.wav", conversation_fixtures.render_sources().sum(axis=0), conversation_fixtures.RATE
    )
    sepcli("separate", "call.wav", "--effort", "low", "-o", "out")
    sepcli("export", "out", "--format", "textgrid", "-o", "labels")
    grid = tmp_path / "labels/call.TextGrid"
    grid.write_text(grid.read_text().replace("voice1", "Zoë Lee").replace("voice2", "Bob"), "utf-16")
    sepcli("separate", "call.wav", "--effort", "low", "--turns", "labels", "-o", "out")
    sepcli("export", "out", "--only", "Zoë Lee", "--format", "tracks,rttm", "--encoding", "flac", "-o", "ann")
    assert (
        conversation_fixtures.compute_si_sdr(
            read_audio(tmp_path / "ann/call.Zoë Lee.flac")[0], conversation_fixtures.render_sources()[0]
        )
        > 10
    )
    assert {turn.label for turn in read_turns(tmp_path / "ann")["call"]} == {"Zoë Lee"}
    assert "OLD=NEW" in sepcli("export", "out", "--rename", "Bob", "-o", "x", status=2).stderr
