"""The training recipes. They need the `train` extra, which .ci/run installs."""

import subprocess
import sys

import numpy as np
import pytest
import soundfile
from conversation_fixtures import RATE, TURNS, render_sources

from sepcli.formats.rttm import format_rttm
from sepcli.models.network import NetworkRole
from sepcli.storage.networks import read_network

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("frame_count", [16, 333])
def test_the_built_in_graph_equals_its_pytorch_definition(frame_count):
    from recipes.networks.export import build_example_inputs, import_network

    torch.manual_seed(0)
    network = read_network(NetworkRole.DIARIZER)
    inputs = build_example_inputs(frame_count)
    with torch.no_grad():
        expected = import_network(network)(**inputs)
    actual = network.run(**{name: values[0].numpy() for name, values in inputs.items()})
    for actual_output, expected_output in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_output, expected_output[0], atol=2e-3, rtol=2e-3)


def test_fine_tuning_resumes_and_gives_a_network_that_separate_loads(sepcli, demo, tmp_path):
    soundfile.write(tmp_path / "call.wav", render_sources().sum(axis=0), RATE)
    (tmp_path / "call.rttm").write_text(format_rttm("call", TURNS))
    for audio, output in (
        (demo / "enrol", "speech.h5"),
        (demo / "test", "valid.h5"),
        ("call.wav", "call.h5"),
    ):
        sepcli("featurize", audio, "-o", output)

    def run_training(minutes):
        paths = [tmp_path / name for name in ("speech.h5", "valid.h5", "call.h5", "call.rttm", "network.h5")]
        arguments = [paths[0], "--validation", paths[1], "--conversations", *paths[2:4], "-o", paths[4]]
        command = [sys.executable, "-m", "recipes.train", "diarizer", *arguments, "--from", "built-in"]
        options = ["--device", "cpu", "--minutes", minutes]
        process = subprocess.run([*command, *options], cwd=demo.parent.parent, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        (checkpoint_path,) = tmp_path.glob("network.h5.training/*/checkpoint.pt")
        return torch.load(checkpoint_path), checkpoint_path.stat().st_mtime_ns

    checkpoint, modification_time = run_training("0.001")
    assert checkpoint["step_count"] >= 1
    network = read_network(NetworkRole.DIARIZER, tmp_path / "network.h5")
    assert network.digest != read_network(NetworkRole.DIARIZER).digest
    assert run_training("0.001")[1] == modification_time  # the time is used up, so it only exports again
    assert read_network(NetworkRole.DIARIZER, tmp_path / "network.h5").digest == network.digest
    sepcli("separate", "call.wav", "--diarizer", "network.h5", "--effort", "low", "-o", "out")
    assert "voice2" in (tmp_path / "out/turns/call.rttm").read_text()
