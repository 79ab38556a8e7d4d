import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np

from sepcli.files.audio import open_audio, write_wav
from sepcli.formats.rttm import format_rttm
from sepcli.models.labels import Span
from sepcli.workflows.export import export_results

EXAMPLE = Path(__file__).parents[2] / "examples/interview"


def test_the_transcript_has_a_named_and_timed_line_for_each_turn(tmp_path):
    for track in ("s1", "s2"):
        write_wav(tmp_path / f"out/{track}/call.wav", np.full(24_000, 0.1), 8000)
    (tmp_path / "out/turns").mkdir()
    turns = [Span(0, 2, "Zoë"), Span(1.5, 2.5, "Bob"), Span(2.8, 2.9, "Zoë")]
    (tmp_path / "out/turns/call.rttm").write_text(format_rttm("call", turns))
    (tmp_path / "out/report.jsonl").write_text(
        json.dumps({"id": "call", "speakers": ["Zoë", "Bob"], "start": 3659}) + "\n"
    )
    export_results([tmp_path / "out"], tmp_path / "clips", formats=["clips"])
    transcribe_clips = runpy.run_path(str(EXAMPLE / "transcribe.py"))["transcribe_clips"]
    assert list(
        transcribe_clips(tmp_path / "clips/clips.csv", lambda samples: f"{len(samples)} samples")
    ) == [
        "# call",
        "[1:00:59.0 - 1:01:01.0] Zoë: 32000 samples",
        "[1:01:00.5 - 1:01:01.5] Bob: 16000 samples",
    ]


def test_the_example_recording_is_an_m4a_of_the_same_length(sound, tmp_path):
    subprocess.run(
        [sys.executable, EXAMPLE / "encode_m4a.py", sound("a.wav"), tmp_path / "a.m4a"], check=True
    )
    assert open_audio(tmp_path / "a.m4a").length == 8000
