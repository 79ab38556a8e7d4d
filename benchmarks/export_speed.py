"""`export` against `separate`, on one thread and an hour of conversation: one minute, repeated.

python benchmarks/export_speed.py SPEECH WORK
"""

import shutil

import harness
import numpy as np

from sepcli.files.audio import read_audio, write_wav

EXPORTS = (
    "tracks",
    "tracks --encoding flac",
    "tracks --encoding opus",
    "tracks --encoding mp3",
    "clips",
    "kaldi",
    "textgrid,audacity,rttm",
)


def main():
    speech, work = harness.get_directories()
    minute, hour, result, output = (
        work / f"export-{name}" for name in ("minute", "hour.wav", "result", "output")
    )
    harness.run_sepcli("mix", speech / "libri/enrol", "--conversation", "--length", 60, "-o", minute)
    samples, rate = read_audio(minute / "mix/conversation-000.wav")
    write_wav(hour, np.tile(samples, 60), rate)
    rows = [("`separate`", *harness.run_sepcli("separate", hour, "-j", 1, "--force", "-o", result)[:2])]
    for options in EXPORTS:
        cost = harness.run_sepcli("export", result, "-j", 1, "--format", *options.split(), "-o", output)
        rows.append((f"`export --format {options}`", *cost[:2]))
        shutil.rmtree(output)
    harness.print_table(["Command", "Seconds", "Core-seconds"], rows)


if __name__ == "__main__":
    main()
