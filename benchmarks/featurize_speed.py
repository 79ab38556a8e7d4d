"""The whole `featurize` command against librosa's load, STFT and log, on libri/enrol. Each is the best of three.

python benchmarks/featurize_speed.py SPEECH WORK
"""

import sys

import harness

from sepcli.cli.common import available_cores

RUNS = 3
LIBROSA = """
import pathlib, sys, time, librosa, numpy as np
def features(path):
    samples, rate = librosa.load(path, sr=None)
    spectrum = librosa.stft(samples, n_fft=round(0.064 * rate), hop_length=round(0.016 * rate))
    return np.log(np.abs(spectrum) ** 2 + 1e-18)
paths = sorted(pathlib.Path(sys.argv[1]).rglob("*.flac"))
features(paths[0])
seconds, core_seconds = time.perf_counter(), time.process_time()
for path in paths:
    features(path)
print(time.perf_counter() - seconds, time.process_time() - core_seconds)
"""


def time_librosa(directory, printed):
    """The cost of the whole script, and of its loop."""
    with printed.open("w") as file:
        whole = harness.time_command(sys.executable, "-c", LIBROSA, directory, stdout=file)
    return whole[:2], tuple(map(float, printed.read_text().split()))


def main():
    speech, work = harness.get_directories()
    directory, output = speech / "libri/enrol", work / "featurize-speed.h5"
    whole, loop = zip(
        *(time_librosa(directory, work / "featurize-speed.txt") for _ in range(RUNS)), strict=True
    )
    rows = [("librosa, whole script, writing nothing", *min(whole)), ("librosa, its loop alone", *min(loop))]
    for jobs in sorted({1, available_cores()}):
        cost = min(
            harness.run_sepcli("featurize", directory, "-j", jobs, "--force", "-o", output)
            for _ in range(RUNS)
        )
        rows.append((f"`sepcli featurize -j {jobs}`, whole command", *cost[:2]))
    output.unlink()
    harness.print_table(["What", "Seconds", "Core-seconds"], rows)


if __name__ == "__main__":
    main()
