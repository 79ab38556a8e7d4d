"""A stand-in for separation that splits each recording in a fixed ratio, which identifies its system."""

from pathlib import Path

import numpy as np
import soundfile

from sepcli.features.analysis import FeatureConfig
from sepcli.formats.turns import list_turn_files, read_turns
from sepcli.models.labels import Span
from sepcli.separation.outcome import Block, Separation
from sepcli.storage.provenance import System
from sepcli.storage.results import read_results
from sepcli.workflows.batch import Batch, BatchRun

RATE = 8000
TURNS = [Span(0, 0.05, "ann"), Span(0.05, 0.1, "bob")]


def write_noise(path, seed=0, channel_count=1):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(seed).uniform(-0.3, 0.3, (800, channel_count)), RATE)


def split(*inputs, output="out", share=0.25, model=None, turns=None, speakers=("ann", "bob"), **options):
    """Runs a batch in this process, and returns the ids that it separated.

    The first track gets `share` of the mixture, times the number in the text file `model`.
    """
    model, turns, ids = model and Path(model), turns and Path(turns), []
    ratio = share * (float(model.read_text()) if model else 1)
    given_turns = read_turns(turns) if turns else {}

    def work(id, recording, jobs):
        ids.append(id)
        ratios = np.float32([ratio, 1 - ratio, 0][: len(speakers)])
        blocks = iter([Block(np.outer(ratios, recording.read(0, recording.length)))])
        return Separation(blocks, {"speakers": list(speakers)}, given_turns.get(id, TURNS))

    batch = Batch(tuple(map(Path, inputs)), Path(output), **options)
    batch_run = BatchRun(batch, FeatureConfig(), [model, *(list_turn_files(turns) if turns else ())])
    system = System.describe(model, {"share": share})
    batch_run.separate_all(system, work, lambda id: (speakers, given_turns.get(id)))
    return sorted(ids)


def read_ratios(*paths, **options):
    """The share of the mixture on the first track of each recording that readers see."""
    ratios = {}
    for result in read_results(list(map(Path, paths)), **options):
        levels = [track.read(0, track.length).std() for track in result.tracks()]
        ratios[result.id] = round(float(levels[0] / sum(levels)), 3)
    return ratios


def read_tree(directory="."):
    """Every file's content, by relative path."""
    paths = Path(directory).rglob("*")
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths if path.is_file()}
