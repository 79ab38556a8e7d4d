"""Train the built-in model: python recipes/voices.py SPEECH sepcli/data/voices.h5

SPEECH holds libri/wide, an4 and noise. The readers of libri/enrol are left out, so that benchmarks can use
them as unknown speakers.
"""

import sys
from pathlib import Path

import corpus
import numpy as np
from corpus import ANALYSIS
from threadpoolctl import threadpool_limits

from sepcli.cli.common import available_cores
from sepcli.models.voices import Speakers
from sepcli.runtime.parallel import ordered_map
from sepcli.storage import hdf5, models
from sepcli.training import enrolment, trainers
from sepcli.training.eigenvoices import find_eigenvoices

STATES, DIMENSIONS = 1024, 8
SPEEDS = (0.92, 1.0, 1.08)


def augment_speakers(root, random):
    """Each reader at each speed counts as a speaker, with a channel and at times a room and a noise."""
    noises = [clip for clips in corpus.read_noises(root).values() for clip in clips]
    for name, recordings in corpus.read_speakers(root / "libri/wide").items():
        for speed in SPEEDS:
            samples = corpus.change_speed(np.concatenate(recordings), speed)
            response = (
                corpus.sample_impulse_response(random, random.uniform(0.15, 0.4))
                if random.random() < 0.25
                else (1.0,)
            )
            samples = corpus.apply_filter(samples, corpus.sample_coloration(random, 0.3), response)
            if random.random() < 0.15:
                samples += corpus.scale_noise(
                    samples, noises[random.integers(len(noises))], random, random.uniform(20, 35)
                )
            yield from corpus.create_utterances(f"{name}@{speed:g}", [samples])
    for name, recordings in corpus.read_speakers(root / "an4/wav/an4_clstk").items():
        yield from corpus.create_utterances(name, recordings[:5])


def main(root, output):
    jobs = available_cores()
    utterances = list(augment_speakers(root, np.random.default_rng(0)))
    base = trainers.create_si_trainer(utterances, ANALYSIS, states=STATES).train(jobs)
    groups = trainers.group_by_speaker(utterances)
    trained = ordered_map(
        lambda group: enrolment.create_adaptation_trainer(group, ANALYSIS, base).train(),
        groups.values(),
        jobs,
    )
    aligned = dict(zip(groups, trained, strict=True))
    space = find_eigenvoices(Speakers(base, aligned, aligned), ANALYSIS, dimensions=DIMENSIONS)
    with hdf5.create(output, "eigenvoices", ANALYSIS) as file:
        models.write_eigenvoices(file, space, compact=True)
        file.attrs["command"] = "python recipes/voices.py"
        file.attrs["credits"] = (Path(models.BUILT_IN).parent / "CREDITS.txt").read_text()


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*map(Path, sys.argv[1:]))
