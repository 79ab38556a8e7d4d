"""Reference directories and results with known contents, for the tests of score and plot."""

import numpy as np

from sepcli.features.analysis import PRESETS
from sepcli.files.audio import write_wav
from sepcli.formats.recipes import Mixture, Source, format_recipe
from sepcli.separation.outcome import Block, Separation
from sepcli.storage.guard import OutputGuard
from sepcli.storage.provenance import InputRecord, System
from sepcli.storage.references import read_references
from sepcli.storage.result_directory.update import Job, Task
from sepcli.storage.result_directory.writing import ResultWriter

RATE = 8000
ANALYSIS = PRESETS["algonquin"]
TRANSCRIPTS = ("bin white at f two now", "lay red by k nine soon")


def generate_noise(seed, seconds=1.0, rate=RATE):
    """White noise with no mean and an RMS level of exactly 0.05."""
    samples = np.random.default_rng(seed).normal(size=round(seconds * rate))
    return (0.05 * (samples - samples.mean()) / samples.std()).astype(np.float32)


def write_reference(directory, ids=("a", "b", "c", "d")):
    """Sources of equal level. The recipe alternates the ratio, and changes the sexes after two."""
    rows = []
    for n, id in enumerate(ids):
        first, second = (generate_noise(2 * n + k, 1 + n / 4) for k in (0, 1))
        for name, samples in (("s1", first), ("s2", second), ("mix", first + second)):
            write_wav(directory / name / f"{id}.wav", samples, RATE)
        sources = (
            Source("", None, "ann", "F", TRANSCRIPTS[0]),
            Source("", None, "kim", "FM"[n // 2 % 2], TRANSCRIPTS[1]),
        )
        rows.append(Mixture(id, sources, ratio_db=(6, -3)[n % 2], others={"Room": "big" if n else "small"}))
    (directory / "recipe.csv").write_text(format_recipe(rows))


def write_result(directory, reference, leaks_db, report=(), frames=None, turns=()):
    """Tracks in swapped order, each with the other source `leaks_db[id]` down. Gives the writer."""
    tasks = {id: Task(InputRecord(f"{id}.wav", None, None, id), id) for id in leaks_db}
    job = Job(System.describe(None, {}), tasks, repr(list(tasks)), force=True)
    writer = ResultWriter(OutputGuard().open_directory(directory, "result"), job, ANALYSIS, "float")
    writer.begin()
    references = read_references(reference)
    for id, leak_db in leaks_db.items():
        sources = np.array([source.read(0, source.length) for source in references[id].open_sources()])
        tracks = sources[::-1] + np.float32(10 ** (-leak_db / 20)) * sources
        blocks = iter([Block(tracks, frames(tracks) if frames else {})])
        separation = Separation(blocks, {"speakers": ["kim", "ann"], **dict(report)}, list(turns))
        writer.write_recording(id, references[id].open_mixture(), "", separation, float)
    writer.finish()
    return writer
