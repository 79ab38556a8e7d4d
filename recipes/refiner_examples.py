"""Make the refiner's training examples: python recipes/refiner_examples.py SPEECH FOLDER [COUNT]

Each is a mixture of audio that its pair' models have not heard, with the factorial HMM's opinion of it.
SPEECH holds libri/enrol, libri/wide, an4 and noise. FOLDER gets 0.9 MB an example.
"""

import sys
from dataclasses import replace
from pathlib import Path

import corpus
import numpy as np
from corpus import ANALYSIS, RATE
from threadpoolctl import threadpool_limits

from sepcli.cli.common import available_cores
from sepcli.features.bands import compute_band_log_power, to_bins
from sepcli.features.stft import stft
from sepcli.models.channel import get_channel_basis
from sepcli.runtime.parallel import ordered_map
from sepcli.separation.adaptation import fitting
from sepcli.separation.adaptation.inventory import NOISE, OTHER, SpeakerInventory
from sepcli.separation.adaptation.sources import AdaptedSource, SpeakerModel
from sepcli.separation.masking import refiner_features
from sepcli.separation.masking.ensemble import average_ensemble_masks
from sepcli.separation.observation import MixtureObservation
from sepcli.separation.settings import Settings
from sepcli.storage.models import read_voices
from sepcli.training import enrolment

HELD_OUT = ("19", "226", "118", "163")
"""Readers of libri/enrol whom no shipped model has heard. The first `VALIDATION` examples are theirs."""
VALIDATION = 96
SPEEDS = (0.86, 0.92, 0.97, 1.0, 1.03, 1.09, 1.16)
FRAMES = 192
FRAMING = ANALYSIS.get_framing(RATE)
LENGTH = (FRAMES - 1) * FRAMING.hop
KINDS = {"readers": 0.58, "anyone": 0.2, "digits": 0.09, "strangers": 0.06, "noise": 0.07}


def enrol(space, name, recordings, speed, fold):
    """A voice from two thirds of the recordings, and the other third."""
    whole = corpus.change_speed(np.concatenate(recordings), speed)
    size = max(len(whole) // 3, LENGTH + 1)
    whole = np.roll(whole, -fold * size)
    schedule = enrolment.create_speaker_trainer(
        corpus.create_utterances(name, [whole[size:]]),
        ANALYSIS,
        space,
        steps=3 if len(whole) > 150 * RATE else 1,
    )
    return SpeakerModel(name, schedule.train(), ANALYSIS), whole[:size].copy()


class Examples:
    def __init__(self, root, jobs):
        space = read_voices(None)[1]
        readers, random = corpus.read_speakers(root / "libri/enrol"), np.random.default_rng(0)

        def enrol_all(plans):
            return list(ordered_map(lambda plan: enrol(space, *plan), plans, jobs))

        def plan_short_enrolments(directory, speeds):
            features = [
                (name, x)
                for name, x in corpus.read_speakers(root / directory).items()
                if sum(map(len, x)) > 10 * RATE
            ]
            return enrol_all(
                (name, x, random.uniform(0.88, 1.13), fold) for name, x in features for fold in range(speeds)
            )

        self.held_out = enrol_all((name, readers.pop(name), 1.0, 2) for name in HELD_OUT)
        self.readers = enrol_all(
            (name, x, speed, n % 3) for name, x in readers.items() for n, speed in enumerate(SPEEDS)
        )
        self.wide, self.digits = (
            plan_short_enrolments("libri/wide", 2),
            plan_short_enrolments("an4/wav/an4_clstk", 1),
        )
        self.noises = [
            enrol(space, name, clips, 1.0, fold)
            for name, clips in corpus.read_noises(root).items()
            for fold in range(3)
        ]
        self.strangers = SpeakerInventory(space, ANALYSIS)

    def __call__(self, index):
        random = np.random.default_rng(index)
        plain = index < VALIDATION
        kind = "readers" if plain else random.choice(list(KINDS), p=list(KINDS.values()))
        speakers = {"digits": self.digits, "anyone": self.wide}.get(
            kind, self.held_out if plain else self.readers
        )
        others = {"noise": self.noises, "anyone": self.wide if index % 2 else self.readers}.get(
            kind, speakers
        )
        if kind == "strangers" and index % 3 == 0:
            speakers = others = self.digits
        pair = [speakers[random.integers(len(speakers))]] * 2
        while pair[0][0].name == pair[1][0].name:
            pair[1] = others[random.integers(len(others))]
        ratio = random.uniform(-7, 7) * np.log(10) / 10
        pair, sources = zip(
            *(
                self._create_source(*each, gain, random, plain)
                for each, gain in zip(pair, (0, ratio), strict=True)
            ),
            strict=True,
        )
        sources = np.array(sources)
        if not plain:
            self._augment(sources, random, 0.25 if kind == "strangers" else 0.03)
        spectrum = stft(sources.sum(axis=0), FRAMING)
        observation = MixtureObservation.from_log_power(
            compute_band_log_power(spectrum, ANALYSIS), RATE, ANALYSIS, noise=True
        )
        settings = Settings.from_preset(
            ANALYSIS, effort="high" if plain or random.random() < 0.6 else "medium"
        )
        shares = average_ensemble_masks(self._separate(observation, pair, kind, settings, random), settings)
        if kind == "strangers":
            first = spectrum * to_bins(shares.mask, ANALYSIS, spectrum.shape[1])
            sources = sources[np.argsort([np.linalg.norm(first - stft(x, FRAMING)) for x in sources])]
        features = refiner_features.compute_refiner_features(spectrum, observation.log_power, shares, FRAMING)
        return features, shares.mask, sources / sources.sum(axis=0).std(), np.float32(kind == "strangers")

    @staticmethod
    def _create_source(voice, samples, gain, random, plain):
        """A speaker and their signal. Both get one colour, and the signal a little more that the model lacks."""
        gain -= 2 * np.log(samples.std())
        start = random.integers(len(samples) - LENGTH)
        source = AdaptedSource.from_gain(voice, gain)
        audio_segment = samples[start : start + LENGTH] * np.float32(np.exp(gain / 2))
        if plain:
            return source, audio_segment
        shared, own = corpus.sample_coloration(random, 0.4), corpus.sample_coloration(random, 0.12)
        response = (
            corpus.sample_impulse_response(random, random.uniform(0.15, 0.4), 0.4)
            if random.random() < 0.1
            else (1.0,)
        )
        audio_segment = corpus.apply_filter(audio_segment, lambda hz: shared(hz) + own(hz), response)
        change = np.linalg.lstsq(get_channel_basis(ANALYSIS).T, 2 * shared(ANALYSIS.centres_hz))[0]
        change[0] += random.normal(0, 0.3)
        level = audio_segment.std() / (samples[start : start + LENGTH].std() * np.exp(gain / 2))
        change[0] -= 2 * np.log(level)
        return replace(source, channel=source.channel + change), audio_segment / np.float32(level)

    def _augment(self, sources, random, single_speaker_probability):
        """At times one speaker is absent or stops, there is noise, or the channel is a telephone's."""
        chance, k = random.random(), random.integers(2)
        if chance < single_speaker_probability:
            sources[k] = 0
        elif chance < single_speaker_probability + 0.08:
            sources[k, :: random.choice([-1, 1])] *= np.clip(
                (random.integers(LENGTH) - np.arange(LENGTH)) / 300, 0, 1
            )
        if random.random() < 0.06:
            noise = corpus.scale_noise(
                sources.sum(axis=0), self.noises[random.integers(9)][1], random, random.uniform(15, 30)
            )
            sources[1 - k] += noise
        if random.random() < 0.05:
            sources[:] = [corpus.apply_filter(x, lambda hz: -12.0 * (hz > 3800)) for x in sources]

    def _separate(self, observation, pair, kind, settings, random):
        if kind == "strangers":
            return fitting.adapt_sources(
                observation,
                self.strangers.select_sources(observation, None, settings).sources,
                replace(settings, rounds=4),
            )[-1]
        if kind == "noise" and random.random() < 0.6:
            return fitting.adapt_sources(
                observation,
                self.strangers.select_sources(observation, (OTHER, NOISE), settings).sources,
                replace(settings, rounds=2),
            )[-1]
        return fitting.DecodingPass.run(observation, pair, settings)


def main(root, directory, count=12_000):
    jobs, count = available_cores(), int(count)
    Path(directory).mkdir(exist_ok=True)
    arrays = None
    for index, example in enumerate(ordered_map(Examples(Path(root), jobs), range(count), jobs)):
        arrays = arrays or [
            np.lib.format.open_memmap(Path(directory, f"{name}.npy"), "w+", np.float16, (count, *part.shape))
            for name, part in zip(("cues", "masks", "sources", "strangers"), example, strict=True)
        ]
        for array, part in zip(arrays, example, strict=True):
            array[index] = part
        if index % 500 == 0:
            print(index, flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
