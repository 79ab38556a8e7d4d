"""Time and memory against a conversation's length: python benchmarks/length.py SPEECH WORK [MINUTES...]

The recording is a five-minute conversation, repeated. Run this on an idle machine.
"""

import sys

import soundfile
from conversation import create_conversation
from harness import get_directories, print_table, run_sepcli


def main(speech, work, lengths):
    samples, rate = soundfile.read(next((create_conversation(speech, work, ("19", "226")) / "mix").iterdir()))
    rows = []
    for minutes in lengths:
        path, length = work / f"length-{minutes:g}.flac", round(minutes * 60 * rate)
        with soundfile.SoundFile(path, "w", rate, 1) as file:
            for start in range(0, length, len(samples)):
                file.write(samples[: length - start])
        if not rows:
            run_sepcli(
                "separate", path, "--end", 30, "--force", "-o", work / "length-out"
            )  # compiles the kernels
        cost = run_sepcli("separate", path, "--force", "-o", work / "length-out")
        each = f"{cost.core_seconds / minutes / 60:.3f}"
        rows.append([f"{minutes:g}", f"{cost.seconds:.1f}", each, f"{cost.megabytes:.0f}"])
    print_table(["Minutes", "Seconds", "Core-seconds a second", "Peak MB"], rows)


if __name__ == "__main__":
    main(*get_directories(), [float(minutes) for minutes in sys.argv[3:]] or [6, 60])
