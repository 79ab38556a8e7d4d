"""The classical peers, which write result directories that `sepcli score` reads: sparse KL-NMF and the oracle."""

import numpy as np
import soundfile

from sepcli.features.analysis import FeatureConfig
from sepcli.features.stft import istft, stft
from sepcli.formats.recipes import read_speaker_pairs

RATE = 16_000
FRAMING = FeatureConfig().get_framing(RATE)
ATOMS, SPARSITY, STEPS = 128, 2.0, 60


def compute_spectrum(path):
    return stft(soundfile.read(path, dtype="float32")[0], FRAMING)


def factorise(magnitudes, atoms, learn):
    """Le Roux, Weninger and Hershey's (2015) sparse NMF: KL divergence, an L1 penalty and atoms of norm one."""
    activations = np.full((len(magnitudes), len(atoms)), magnitudes.mean(), np.float32)
    for _ in range(STEPS):
        atoms = atoms / np.linalg.norm(atoms, axis=1, keepdims=True) + 1e-12
        activations *= (magnitudes / (activations @ atoms)) @ atoms.T / (atoms.sum(axis=1) + SPARSITY)
        activations += 1e-12
        if learn:
            up, down = activations.T @ (magnitudes / (activations @ atoms)), activations.sum(axis=0)[:, None]
            along_up, along_down = ((atoms * part).sum(axis=1, keepdims=True) for part in (up, down))
            atoms = atoms * (up + atoms * along_down) / (down + atoms * along_up)
    return activations, atoms


def write(reference, output, compute_masks):
    """`shares(id, spectrum)` gives two weights for each bin."""
    for path in sorted((reference / "mix").glob("*.wav")):
        spectrum = compute_spectrum(path)
        weights = np.array(compute_masks(path.stem, spectrum)) + 1e-20
        for number, mask in enumerate(weights / weights.sum(axis=0), 1):
            (output / f"s{number}").mkdir(parents=True, exist_ok=True)
            track = istft(spectrum * mask, FRAMING, soundfile.info(path).frames)
            soundfile.write(output / f"s{number}" / path.name, track, RATE, "FLOAT")


def run_oracle_wiener(reference, output):
    write(
        reference,
        output,
        lambda id, _: [abs(compute_spectrum(reference / s / f"{id}.wav")) ** 2 for s in ("s1", "s2")],
    )


def run_sparse_nmf(enrolment, reference, output):
    """With both speakers given."""
    random, atoms = np.random.default_rng(0), {}
    for speaker in sorted(path for path in enrolment.iterdir() if path.is_dir()):
        frames = abs(
            np.concatenate([compute_spectrum(path)[::2] for path in sorted(speaker.rglob("*.flac"))])
        )
        loud = frames[random.choice(len(frames), ATOMS, replace=False, p=frames.sum(axis=1) / frames.sum())]
        atoms[speaker.name] = factorise(frames, loud + frames.mean(axis=0) / 10, True)[1]
    pairs = read_speaker_pairs(reference / "recipe.csv")

    def compute_masks(id, spectrum):
        activations, both = factorise(
            abs(spectrum), np.concatenate([atoms[name] for name in pairs[id]]), False
        )
        return [activations[:, own] @ both[own] for own in (slice(ATOMS), slice(ATOMS, None))]

    write(reference, output, compute_masks)
