"""Whole commands, start-up included: python benchmarks/speed.py SPEECH WORK [SECTION ...]

Run this on an idle machine. `peer` takes the median of three runs of ours.
"""

import os
import shlex
import shutil
import subprocess
import sys
import time
from statistics import median

import harness
import soundfile
from harness import SEPCLI, create_mixtures, print_table, read_scores, run_sepcli, time_command

SPEECH, WORK = harness.get_directories()
IN_PYTHON = """
import os, pathlib, sys, soundfile
from concurrent.futures import ThreadPoolExecutor
from sepcli.api import load
separator, paths = load(sys.argv[1]), sorted(pathlib.Path(sys.argv[2]).iterdir())
def separate(path):
    separator(*soundfile.read(path, dtype="float32"), names, jobs=max(1, cores // len(paths)))
names, cores = tuple(sys.argv[3].split(",")), len(os.sched_getaffinity(0))
list(ThreadPoolExecutor(cores).map(separate, paths))
"""


def benchmark_peer():
    import conv_tasnet

    known, digits = create_mixtures(SPEECH, WORK, "known"), create_mixtures(SPEECH, WORK, "digits")
    model = "--model", harness.train_speakers(SPEECH / "libri/enrol", WORK)
    named, sexes = (*model, "--speakers-from", known / "recipe.csv"), harness.enrol_sexes(SPEECH, WORK)
    contests = {
        known: {
            "`separate`": ("separate", *named),
            "`separate --effort medium`": ("separate", *named, "--effort", "medium"),
            "`separate --effort low`": ("separate", *named, "--effort", "low"),
            "`separate`, identifying both among 16": ("separate", *model),
        },
        digits: {"`algonquin`": ("algonquin", "--model", sexes, "--speakers", "f,m")},
    }
    rows, result = [], WORK / "out/speed"
    for reference, commands in contests.items():
        theirs = conv_tasnet.time_forward_pass(reference / "mix")
        rows.append([reference.name, "Conv-TasNet's forward passes", theirs, "", ""])
        for label, command in commands.items():
            shutil.rmtree(result, ignore_errors=True)
            ours = median(
                run_sepcli(*command, reference / "mix", "--force", "-o", result).seconds for _ in range(3)
            )
            gain = read_scores(result, reference)["mean"]["si_sdr_improvement"]
            rows.append([reference.name, label, ours, f"{theirs / ours:.1f}", gain])
    print_table(["Mixtures", "Program", "Seconds", "Times faster", "SI-SDR improvement"], rows)


def create_sized_reference():
    """References of two fully overlapped readers: one clip of 3 s, 1,000 of them, and one hour."""
    import numpy as np

    readers = sorted(path for path in (SPEECH / "libri/enrol").iterdir() if path.is_dir())[:2]
    voices = [
        np.concatenate([soundfile.read(x, dtype="float32")[0] for x in r.rglob("*.flac")]) for r in readers
    ]
    for name, count, seconds in (("3 s", 1, 3), ("1,000 × 3 s", 1000, 3), ("1 hour", 1, 3600)):
        directory = WORK / f"size-{count}-{seconds}"
        for n in range(0 if directory.exists() else count):
            one, two = (np.resize(x[n * 3001 :], seconds * 16_000) / 2 for x in voices)
            for part, samples in {"s1": one, "s2": two, "mix": one + two}.items():
                (directory / part).mkdir(parents=True, exist_ok=True)
                soundfile.write(directory / part / f"{n}.wav", samples, 16_000)
        yield name, directory, ",".join(reader.name for reader in readers)


def benchmark_interfaces():
    model, columns, seconds = harness.train_speakers(SPEECH / "libri/enrol", WORK), [], {}
    result, features = WORK / "out/size", WORK / "size.h5"
    for name, directory, speakers in list(create_sized_reference()):
        shutil.rmtree(result, ignore_errors=True)
        mix, who = directory / "mix", ("--model", model, "--speakers", speakers)
        stages = ("featurize", mix), ("separate", "-", *who)
        pipe = " | ".join(shlex.join(map(str, (SEPCLI, *stage, "--quiet"))) for stage in stages)
        one_thread = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
        costs = {
            "`featurize`": run_sepcli("featurize", mix, "--force", "-o", features),
            "`algonquin`": run_sepcli("algonquin", mix, *who, "-o", result),
            "`separate`, files": run_sepcli("separate", mix, *who, "-o", result),
            "`featurize \\| separate`, pipes": time_command(
                "sh", "-c", f"{pipe} > {shlex.quote(str(features))}"
            ),
            "`separate`, Python": time_command(
                sys.executable, "-c", IN_PYTHON, model, mix, speakers, env=one_thread
            ),
            "`score`, all measures": run_sepcli("score", result, "-r", directory, "-o", os.devnull),
            "`plot`": run_sepcli("plot", result, "-o", WORK / "out/size-plots"),
            "`inspect`": time_command(SEPCLI, "inspect", features, stdout=subprocess.DEVNULL),
        }
        columns.append(name)
        for label, cost in costs.items():
            seconds.setdefault(label, []).append(f"{cost.seconds:.1f}")
    print_table(["Seconds", *columns], ([label, *cells] for label, cells in seconds.items()))


def benchmark_cold():
    """A first run compiles the kernels."""
    (_, directory, speakers), rows = next(create_sized_reference()), []
    who = "--model", harness.train_speakers(SPEECH / "libri/enrol", WORK), "--speakers", speakers
    for command in (("separate", *who), ("algonquin", *who), ("featurize",)):
        shutil.rmtree(WORK / "kernels", ignore_errors=True)
        options = {"env": {**os.environ, "NUMBA_CACHE_DIR": str(WORK / "kernels")}}
        costs = (
            run_sepcli(*command, directory / "mix", "--force", "-o", WORK / "size.h5", **options)
            for _ in range(2)
        )
        rows.append([f"`{command[0]}`", *(cost.seconds for cost in costs)])
    print_table(["Seconds for 3 s", "First run", "Later"], rows)


def benchmark_kernels():
    """On one core. An operation is a multiplication, an addition or, in screening, a 16-bit maximum."""
    import numpy as np
    from threadpoolctl import threadpool_limits

    from sepcli.numeric.products import add_product
    from sepcli.separation.masking import refiner, refiner_features
    from sepcli.storage.refiner import read_refiner

    def rate(operations, work, repeats):
        work()
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        return operations * repeats / (time.perf_counter() - start) / 1e9

    square, network = np.ones((1024, 1024), np.float32), read_refiner()
    seen = np.ones((320, refiner_features.CELLS, refiner_features.FEATURE_COUNT), np.float32)
    weights = network.first.size + network.last.size
    for layer in network.layers:
        weights += sum(
            part.size / (refiner.POSITION_COUNT if name == "mix" else 1)
            for name, part in layer._asdict().items()
        )
    sums, probes, keys = (np.zeros(shape, np.int16) for shape in ((8, 512), (8, 160), (160, 512)))
    with threadpool_limits(1):
        rates = {
            "OpenBLAS `sgemm`": rate(2 * 1024**3, lambda: square @ square, 20),
            "the refiner": rate(
                2 * weights * 320 * refiner.POSITION_COUNT, lambda: network.predict(seen, False), 20
            ),
            "screening's sums of maxima": rate(
                2 * 8 * keys.size, lambda: add_product(sums, probes, keys), 50_000
            ),
        }
    print_table(
        ["Kernel", "10⁹ operations a second"], ([name, round(value)] for name, value in rates.items())
    )


if __name__ == "__main__":
    harness.run(benchmark_peer, benchmark_interfaces, benchmark_cold, benchmark_kernels)
