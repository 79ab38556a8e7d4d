import io
import os
import re
import shutil
from base64 import b64decode

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread
from result_fixtures import ANALYSIS, RATE, write_reference, write_result

from sepcli.errors import SepcliError
from sepcli.features.bands import compute_log_power
from sepcli.files.audio import read_audio
from sepcli.formats.rttm import format_rttm
from sepcli.models.labels import Span
from sepcli.models.source import SourceModel
from sepcli.models.voices import Eigenvoices
from sepcli.storage import hdf5
from sepcli.storage.models import write_eigenvoices, write_model, write_speakers
from sepcli.workflows.scoring.plot import plot_files

SPECIAL_ID = "<b>$x^$ & é"


@pytest.fixture
def result(tmp_path):
    write_reference(tmp_path / "ref", ["a", SPECIAL_ID, "sub/c"])
    report = {"warnings": ["<script>alert(1)</script>"], "speakers": ['"><i>', "ann"]}
    return write_result(tmp_path / "out", tmp_path / "ref", {"a": 30, SPECIAL_ID: 10, "sub/c": 20}, report)


def list_pictures(directory):
    """The names of the pictures, none of which is blank."""
    assert all(imread(path)[..., :3].std() > 0.05 for path in directory.rglob("*.png"))
    return {str(path.relative_to(directory).with_suffix("")) for path in directory.rglob("*.png")}


def test_the_page_is_worst_first_self_contained_and_escaped(sepcli, result, tmp_path):
    sepcli("plot", "out", "--reference", "ref", "--worst", 2, "-o", "page.html")
    page = (tmp_path / "page.html").read_text()
    assert re.findall("<h2>(.*?)</h2>", page) == ["1. &lt;b&gt;$x^$ &amp; é", "2. sub/c"]
    assert page.count("<script") == 1 and "<i>" not in page and "&lt;script&gt;" in page
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))
    signals = [
        soundfile.read(io.BytesIO(b64decode(data)))[0]
        for data in re.findall('audio/flac;base64,(.*?)"', page)
    ]
    assert len(signals) == 10
    for signal, name in zip(signals, ["ref/mix", "out/s1", "ref/s2", "out/s2", "ref/s1"], strict=False):
        assert np.corrcoef(signal, read_audio(tmp_path / name / f"{SPECIAL_ID}.wav")[0])[0, 1] > 0.9999


def test_a_result_gets_every_picture_that_it_has_the_data_for(sepcli, result, tmp_path):
    def compute_frames(tracks):
        means = np.array([compute_log_power(track, RATE, ANALYSIS) for track in tracks])
        return {
            "posterior_mean": means,
            "posterior_variance": np.ones_like(means),
            "round_estimates": np.tile(means, (2, 1, 1)),
        }

    rounds = [{"weights": [[n], [-n]], "gains_db": [n, 0], "log_likelihood": n} for n in (1, 2)]
    turns = [Span(0, 0.6, "ann"), Span(0.4, 1, "kim")]
    writer = write_result(
        tmp_path / "rich", tmp_path / "ref", {"sub/c": 20}, {"rounds": rounds}, compute_frames, turns
    )
    writer.pack_hdf5(tmp_path / "rich.h5", ["sub/c"], None, "")
    sepcli("plot", "-", "--reference", "ref", "-o", "plots", stdin=(tmp_path / "rich.h5").read_bytes())
    kinds = ["spectra", "error", "posterior", "rounds", "adaptation", "turns"]
    assert list_pictures(tmp_path / "plots") == {f"{kind}/sub/c" for kind in kinds} | {
        "scores/si_sdr_improvement"
    }


def test_without_a_reference(sepcli, result, tmp_path):
    sepcli("plot", "out", "--id", "a", "--start", 0.5, "-o", "plots")
    assert list_pictures(tmp_path / "plots") == {"spectra/a"}
    assert 'data-initial-time="0.500"' in (tmp_path / "plots/index.html").read_text()


def test_score_files_are_compared_and_turns_are_drawn(sepcli, result, tmp_path):
    sepcli("score", "out", "-r", "ref", "--measures", "si_sdr", "-o", "ours.csv")
    sepcli("score", "--unseparated", "-r", "ref", "--measures", "si_sdr", "-o", "mixture.json")
    (tmp_path / "t.rttm").write_text("SPEAKER call 1 0 2 <NA> <NA> ann\nSPEAKER call 1 1 2 <NA> <NA> kim\n")
    sepcli("plot", "ours.csv", "mixture.json", "t.rttm", "--format", "svg", "-o", "plots")
    svg = (tmp_path / "plots/scores/si_sdr_improvement.svg").read_text()
    assert "mixture (mean 0.00)" in svg and re.search(r"ours \(mean (19|20)\.", svg)
    assert "kim" in (tmp_path / "plots/turns/call.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("out --id z", "has no 'z'"),
        ("out --id a --start 5", "covers 0 to 1.00 s"),
        ("ref/mix/a.wav", "not HDF5"),
    ],
)
def test_invalid_input_is_refused(sepcli, result, arguments, cause):
    assert cause in sepcli("plot", *arguments.split(), "-o", "plots", status=1).stderr


def test_a_missing_matplotlib_is_named(sepcli, result, tmp_path):
    (tmp_path / "matplotlib.py").write_text("raise ImportError")
    process = sepcli("plot", "out", "-o", "plots", status=1, env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert "[plot]" in process.stderr


def test_models_speaker_sets_and_eigenvoices(sepcli, tmp_path):
    rng = np.random.default_rng(0)
    means = rng.normal(size=(6, 2, ANALYSIS.bands)).astype(np.float32)
    uniform, units = np.full(6, 1 / 6, np.float32), ("sil",) * 3 + ("bin",) * 3
    model = SourceModel("words", means, np.ones_like(means), np.full((6, 2), 0.5), uniform, np.eye(6), units)
    space = Eigenvoices(
        model,
        means[None],
        np.ones(1),
        2.0,
        ("ann", SPECIAL_ID),
        np.array([[1.0], [-1.0]]),
        np.array([uniform] * 2),
    )
    with hdf5.create(tmp_path / "si.h5", "model", ANALYSIS) as file:
        write_model(file.create_group("model"), model)
    with hdf5.create(tmp_path / "sd.h5", "speakers", ANALYSIS) as file:
        write_speakers(file, model, [(name, {"aligned": model}) for name in space.names])
    with hdf5.create(tmp_path / "ev.h5", "eigenvoices", ANALYSIS) as file:
        write_eigenvoices(file, space)
    sepcli("plot", "si.h5", "sd.h5", "ev.h5", "-o", "plots")
    assert list_pictures(tmp_path / "plots") == {"states/si", "states/sd", "speakers/ev", "eigenvoices/ev"}
    assert "has no 'zed'" in sepcli("plot", "sd.h5", "--id", "zed", "-o", "plots", status=1).stderr


def test_rttm_files_of_one_recording_share_a_figure(sepcli, tmp_path):
    for name in ("hypothesis", "truth"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "call.rttm").write_text(f"SPEAKER call 1 100 900 <NA> <NA> {name}-speaker\n")
    paths = ["hypothesis/call.rttm", "truth/call.rttm"]
    sepcli("plot", *paths, "--start", 771, "--length", 4, "--format", "svg", "-o", "plots")
    texts = re.findall("<!-- (.*?) -->", (tmp_path / "plots/turns/call.svg").read_text())
    assert {*paths, "hypothesis-speaker", "truth-speaker", "771.0", "775.0"} < set(texts)


def test_only_unmodified_plots_are_replaced(result, tmp_path):
    page, picture = tmp_path / "site/index.html", tmp_path / "site/spectra/a.png"
    page.parent.mkdir()
    page.write_text("<h1>My site</h1>")
    with pytest.raises(SepcliError, match=r"index\.html: exists"):
        plot_files(tmp_path / "out", page.parent, ids="a")
    assert (list(page.parent.iterdir()), page.read_text()) == ([page], "<h1>My site</h1>")
    assert set(plot_files(tmp_path / "out", page.parent, ids="a", overwrite=True)) == {page, picture}
    shutil.rmtree(page.parent / ".sepcli")  # as release 0.1.0 left it
    plot_files(tmp_path / "out", page.parent, ids="sub/c")
    plot_files(tmp_path / "out", page.parent, ids="a")
    picture.write_bytes(picture.read_bytes() + b"annotated")
    expected_page = page.read_text()
    with pytest.raises(SepcliError, match=r"a\.png: was modified"):
        plot_files(tmp_path / "out", page.parent, ids="a", start=0.5)
    assert page.read_text() == expected_page


def test_an_excerpt_is_centred_on_the_reference_overlap_inside_it(tmp_path):
    write_reference(tmp_path / "ref", ["a"])
    write_result(tmp_path / "out", tmp_path / "ref", {"a": 10}, {"start": 50, "end": 51})
    turns = [Span(0, 60, "ann"), Span(0.1, 0.3, "kim"), Span(50.7, 50.8, "kim")]
    (tmp_path / "truth.rttm").write_text(format_rttm("a", turns))
    plot_files(tmp_path / "out", tmp_path / "a.svg", reference=tmp_path / "truth.rttm", length=0.2)
    assert "<!-- 50.75" in (tmp_path / "a.svg").read_text()
