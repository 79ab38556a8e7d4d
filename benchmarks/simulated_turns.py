"""Simulated conversations of short turns: python benchmarks/simulated_turns.py CORPUS OUTPUT [SEED]

CORPUS has a directory of 16 kHz FLAC files for each speaker. OUTPUT gets mix/, s1/, s2/ and so on, and turns/.
With a SEED, for tuning, conversations have one to five speakers and longer turns too.
"""

import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import soundfile

from sepcli.formats.rttm import format_rttm
from sepcli.models.labels import Span

SAMPLE_RATE = 16_000
DURATION_S = 45
TURN_S = (0.4, 3.0)
GAP_S = (0.0, 0.4)
CELL = 160  # samples; turns start and end on this grid
SPEECH_LEVEL = 0.02  # of a speaker's mean power


def read_speaker(directory):
    """The first chapter's audio, so that a speaker has one microphone, at a fixed level."""
    paths = sorted(directory.rglob("*.flac"))
    samples = np.concatenate([soundfile.read(path)[0] for path in paths if path.parent == paths[0].parent])
    return 0.04 * samples[: len(samples) // CELL * CELL] / samples.std()


def cut_turn(samples, generator, max_turn_s):
    """Speech that starts and ends at an energy minimum within 0.1 s of a random time, without silent ends."""
    power = np.convolve(np.square(samples).reshape(-1, CELL).mean(axis=1), np.ones(3) / 3, "same")
    while True:
        length = int(100 * generator.uniform(TURN_S[0], max_turn_s))
        start = generator.integers(10, len(power) - length - 10)
        start, stop = (
            index - 10 + power[index - 10 : index + 10].argmin() for index in (start, start + length)
        )
        loud = start + np.flatnonzero(power[start:stop] > SPEECH_LEVEL * power.mean())
        if len(loud) >= 80 * TURN_S[0]:
            turn = samples[max(start, loud[0] - 3) * CELL : min(stop, loud[-1] + 4) * CELL]
            return turn * np.minimum(1, np.minimum(np.arange(len(turn)), np.arange(len(turn))[::-1]) / CELL)


def write_conversation(directory, speakers, generator, max_turn_s=TURN_S[1]):
    """`speakers` maps names to samples."""
    names, id = list(speakers), "-".join(speakers)
    sources, turns, start, index = np.zeros((max(2, len(names)), DURATION_S * SAMPLE_RATE)), [], CELL, 0
    while start + len(turn := cut_turn(speakers[names[index]], generator, max_turn_s)) < sources.shape[1]:
        sources[index, start : start + len(turn)] = turn
        turns.append(Span(start / SAMPLE_RATE, (start + len(turn)) / SAMPLE_RATE, names[index]))
        start += len(turn) + int(SAMPLE_RATE * generator.uniform(*GAP_S))
        index = (index + generator.integers(1, len(sources))) % len(names)
    for part, samples in {
        "mix": sources.sum(axis=0),
        **{f"s{n}": x for n, x in enumerate(sources, 1)},
    }.items():
        (directory / part).mkdir(parents=True, exist_ok=True)
        soundfile.write(directory / part / f"{id}.wav", samples, SAMPLE_RATE, "FLOAT")
    (directory / "turns").mkdir(exist_ok=True)
    (directory / "turns" / f"{id}.rttm").write_text(format_rttm(id, turns))


def write_conversations(corpus, directory, seed=None):
    speakers = {path.name: read_speaker(path) for path in sorted(corpus.iterdir()) if path.is_dir()}
    generator = np.random.default_rng(seed or 0)
    if seed is None:
        for pair in combinations(speakers, 2):
            write_conversation(directory, {name: speakers[name] for name in pair}, generator)
        return
    for speaker_count in [1, 1, 2, 2, 2, 3, 4, 5] * 4:
        names = generator.choice(list(speakers), speaker_count, replace=False).tolist()
        write_conversation(
            directory, {name: speakers[name] for name in names}, generator, generator.choice([3, 6])
        )


if __name__ == "__main__":
    write_conversations(Path(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:]))
