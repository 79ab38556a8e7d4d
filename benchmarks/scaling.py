"""How every stage grows with the corpus, and how it divides between cores.

    python benchmarks/scaling.py SPEECH WORK [growth|shards]

`growth` gives core-seconds and peak memory on one thread, at one and ten times libri/enrol, with options that
make the slow stages cheap. It needs 25 GB in WORK. `shards` sets two one-core shards against one job, with the
default options, and from the one job estimates the cost of 1,000 hours. It must have the machine to itself.
"""

import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

MIXTURES = 360
"""Drawn from libri/enrol, these last about as long as it does."""
NAMED = "ref/mix --speakers-from ref/recipe.csv"
CHEAP = "--effort low --no-adapt-channel --rounds 0 --gains-db 0,0 --candidates 4 --search frames"
SI_STEPS = 8


def create_copies(speech, directory, count):
    """A corpus in which each speaker of libri/enrol is `count` speakers."""
    shutil.rmtree(directory, ignore_errors=True)
    (directory / "speech").mkdir(parents=True)
    for speaker in (speech / "libri/enrol").iterdir():
        for number in range(count):
            (directory / "speech" / f"{speaker.name}-{number}").symlink_to(speaker)
    return directory


def run(directory, line):
    return harness.run_sepcli(*line.split(), "-j", 1, cwd=directory)


def warm_up(speech, work):
    """Compile the kernels."""
    directory, named = create_copies(speech, work / "scaling", 1), "ref/mix --model sd.h5 --speakers s1,s2"
    for line in (
        "mix speech --count 1 -o ref",
        "featurize ref/s1 ref/s2 -o feats.h5",
        "train-sd feats.h5 -o sd.h5",
    ):
        run(directory, line)
    for name in ("separate", "algonquin", f"separate {CHEAP}", f"algonquin {CHEAP}"):
        run(directory, f"{name} {named} -o out")


def benchmark_growth(speech, work):
    costs, hours = {}, []
    for count in (1, 10):
        directory = create_copies(speech, work / "scaling", count)
        for line in (
            "featurize speech -o feats.h5",
            "train-si feats.h5 --steps 1 -o si.h5",
            "train-sd feats.h5 --model si.h5 --steps 1 --states 64 -o sd.h5",
            "eigenvoice sd.h5 -o ev.h5",
            f"mix speech --count {MIXTURES * count} -o ref",
            f"separate {NAMED} --model sd.h5 {CHEAP} -o out",
            f"algonquin {NAMED} --model sd.h5 {CHEAP} --pairs 1 --iterations 1 -o out",
            "score out -r ref --measures si_sdr,snr -o scores.json",
        ):
            costs.setdefault(line.split()[0], []).append(run(directory, line))
        hours += [f"{count_audio_hours(directory / name):.2f}" for name in ("feats.h5", "ref")]
    print("Hours of speech and of mixtures: {} and {} at 1×, {} and {} at 10×".format(*hours))
    harness.print_table(
        ["Stage", "Core-seconds, 1×", "10×", "Peak MB, 1×", "10×"],
        [
            (
                f"`{name}`",
                *(f"{cost.core_seconds:.1f}" for cost in pair),
                *(round(cost.megabytes) for cost in pair),
            )
            for name, pair in costs.items()
        ],
    )


def count_audio_hours(path):
    return harness.inspect_file(path)["seconds"] / 3600


def measure_gigabytes(path):
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()) / 1e9


def run_sharded(directory, line, output, count):
    """The seconds that `count` shards take, each on a core of its own, and what the first costs."""
    cores = sorted(os.sched_getaffinity(0))

    def run_shard(index):
        os.sched_setaffinity(0, {cores[index]})  # of this thread, and so of the command that it starts
        own = f"{index}-{output}" if Path(output).suffix else f"shared-{output}"
        return run(
            directory, f"{line} --shard {index + 1}/{count} -o {own}" if count > 1 else f"{line} -o {output}"
        )

    os.sync()
    start = time.perf_counter()
    with ThreadPoolExecutor(count) as pool:
        costs = list(pool.map(run_shard, range(count)))
    return time.perf_counter() - start, costs[0]


def benchmark_shards(speech, work):
    directory = create_copies(speech, work / "scaling", 4)
    (directory / "some").mkdir()
    for speaker in sorted(directory.glob("speech/*-0"))[:8]:
        (directory / "some" / speaker.name).symlink_to(speaker)
    for line in (
        "featurize some -o some.h5",
        "train-si some.h5 --steps 2 -o si.h5",
        "mix some --count 64 -o ref",
    ):
        run(directory, line)
    speed, estimate = [], []
    for line, output, audio in (
        ("featurize speech", "feats.h5", "feats.h5"),
        ("train-si feats.h5 --accumulate", "stats.h5", "feats.h5"),
        ("train-sd some.h5 --model si.h5", "sd.h5", "some.h5"),
        (f"mix speech --count {MIXTURES}", "mixed", "mixed"),
        (f"separate {NAMED} --model sd.h5", "separated", "ref"),
        (f"algonquin {NAMED} --model sd.h5", "posteriors", "ref"),
        ("score --unseparated -r mixed", "scores.json", "mixed"),
    ):
        (one, cost), (two, _) = (run_sharded(directory, line, output, count) for count in (1, 2))
        name, hours = line.split()[0], count_audio_hours(directory / audio)
        speed.append((f"`{name}`", hours, one, two, one / two))
        core_hours, disk = (
            cost.core_seconds / 3.6 / hours,
            measure_gigabytes(directory / output) * 1000 / hours,
        )
        if name == "train-si":  # every step takes as long, and statistics do not grow
            core_hours, disk = SI_STEPS * core_hours, 0
        estimate.append((f"`{name}`", f"{core_hours:.1f}", round(cost.megabytes), round(disk)))
    harness.print_table(["Stage", "Hours of audio", "One job (s)", "Two shards (s)", "Throughput"], speed)
    harness.print_table(["Stage", "Core-hours for 1,000 hours", "Peak MB", "GB written"], estimate)


def main():
    speech, work = harness.get_directories()
    parts = {"growth": benchmark_growth, "shards": benchmark_shards}
    if set(sys.argv[3:]) - set(parts):
        sys.exit(__doc__)
    warm_up(speech, work)
    for name in sys.argv[3:] or parts:
        parts[name](speech, work)
    shutil.rmtree(work / "scaling")


if __name__ == "__main__":
    main()
