"""What the benchmarks share: the installed command, its cost, its scores, and Markdown tables."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

SEPCLI = str(Path(sys.executable).with_name("sepcli"))


class Cost(NamedTuple):
    seconds: float
    core_seconds: float
    megabytes: float
    """Peak resident memory."""


def get_directories():
    """SPEECH, the directory of recordings, and WORK, where files are made and later runs find them."""
    if len(sys.argv) < 3:
        sys.exit(f"usage: python {sys.argv[0]} SPEECH WORK")
    speech, work = (Path(argument).resolve() for argument in sys.argv[1:3])
    work.mkdir(parents=True, exist_ok=True)
    return speech, work


def time_command(*command, **options):
    """The cost of a command, start-up included."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), **options)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def run_sepcli(*arguments, **options):
    """Run a subcommand quietly. It skips work that is up to date, so give --force to time it."""
    return time_command(SEPCLI, *arguments, "--quiet", **options)


def read_scores(result, reference, *options, measures="si_sdr,snr"):
    """What `score --json` says."""
    command = [
        SEPCLI,
        "score",
        result,
        "-r",
        reference,
        "--json",
        "--quiet",
        "--measures",
        measures,
        *options,
    ]
    return json.loads(subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout)


def inspect_file(path):
    """What `inspect --json` says."""
    return json.loads(
        subprocess.run([SEPCLI, "inspect", "--json", path], stdout=subprocess.PIPE, check=True).stdout
    )


def read_reports(result):
    """Each recording's report line in a result directory, by id."""
    lines = map(json.loads, (result / "report.jsonl").read_text().splitlines())
    return {line["id"]: line for line in lines}


def create_mixtures(speech, work, name):
    """The reference folder of the recipe `name`."""
    pad = ["--pad"] if name == "grid" else []
    run_sepcli("mix", speech / "mixtures" / f"{name}.csv", "--root", speech, *pad, "-o", work / name)
    return work / name


def train_speakers(audio, work, *options, name="enrol"):
    """The speakers of `audio`, as trained from the built-in model."""
    run_sepcli("featurize", audio, *options, "-o", work / f"{name}.h5")
    run_sepcli("train-sd", work / f"{name}.h5", "-o", work / f"{name}-sd.h5")
    return work / f"{name}-sd.h5"


def enrol_sexes(speech, work):
    """A model for each sex of AN4's training speakers."""
    return train_speakers(speech / "an4/wav/an4_clstk", work, "--group-by", "sex", name="sexes")


def run(*sections):
    """Call the functions that the command line names after SPEECH and WORK, or all."""
    named = {section.__name__.removeprefix("benchmark_"): section for section in sections}
    for name in sys.argv[3:] or named:
        named[name]()


def print_table(header, rows):
    """Print a Markdown table, with floats to two decimals."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
