"""Random channels, rooms, noise and music, on the default device. Shapes: B examples, S sources, N samples."""

import math

import torch
from torch.nn import functional

from recipes.networks.layers import HOP_SIZE, SAMPLE_RATE
from recipes.simulation.corpus import Corpus

ROOM_LENGTH = 9600  # samples of an impulse response


def sample_uniform(low, high, *shape):
    return low + (high - low) * torch.rand(shape)


def sample_flags(probability, *shape):
    return torch.rand(shape) < probability


def convert_db_to_gain(decibels):
    return 10 ** (decibels / 20)


def normalize_level(samples, min_std=1e-6):
    return samples / samples.std(-1, keepdim=True).clamp(min=min_std)


def get_frequencies(fft_size):
    return torch.linspace(0, SAMPLE_RATE / 2, fft_size // 2 + 1)


def sample_equalizer(hz, max_deviation, *shape):
    """[*shape, F] Smooth amplitude gains, whose logarithm has a standard deviation of up to `max_deviation`."""
    orders = torch.arange(1, 12)
    basis = torch.cos(math.pi * orders[:, None] * torch.log1p(hz / 300) / math.log1p(8000 / 300))
    coefficients = torch.randn(*shape, len(orders)) * torch.rand(*shape, 1) * max_deviation / orders**0.6
    return (coefficients @ basis).exp()


def sample_passband(hz, is_narrowband):
    """[..., F] A telephone band where `is_narrowband` [...], and elsewhere at times a codec's or a microphone's."""
    shape, is_narrowband = (*is_narrowband.shape, 1), is_narrowband[..., None]
    telephone_hz = sample_uniform(3300, 4400, *shape).clamp(max=3950)
    high_hz = torch.where(is_narrowband, telephone_hz, sample_uniform(5000, 30000, *shape))
    has_low_cut = sample_flags(0.1, *shape) | (is_narrowband & sample_flags(0.35, *shape))
    low_hz = torch.where(has_low_cut, sample_uniform(80, 330, *shape), 5)
    return torch.sigmoid(((high_hz - hz) / 25).clamp(min=-20)) / (1 + (low_hz / (hz + 1)) ** 4)


def sample_room_spectra(fft_size, probability, min_direct_db, count, source_count):
    """[B, S, F] Direct sound and an exponentially decaying tail. The sources of an example share a room."""
    seconds = torch.arange(ROOM_LENGTH) / SAMPLE_RATE
    envelope = (-6.9 * seconds / sample_uniform(0.15, 0.75, count, 1, 1)).exp() * (seconds > 0.0015)
    tails = torch.randn(count, source_count, ROOM_LENGTH)
    tails = functional.normalize(tails * envelope * (1 + 4 * sample_flags(0.01, *tails.shape)), dim=-1)
    direct_db = sample_uniform(min_direct_db, 14, count, 1, 1) + sample_uniform(-3, 3, count, source_count, 1)
    return 1 + torch.fft.rfft(
        tails * convert_db_to_gain(-direct_db) * sample_flags(probability, count, 1, 1), fft_size
    )


def synthesize_stationary_noise(count, length):
    """[B, N] Coloured noise, at times with mains hum."""
    hz = get_frequencies(length)
    amplitudes = (hz + 30) ** -sample_uniform(0, 1.3, count, 1) * sample_equalizer(hz, 0.8, count)
    is_harmonic = hz % (50 + 10 * sample_flags(0.5, count, 1)) < hz[1]
    hum = sample_flags(0.2, count, 1) * is_harmonic * 10 ** sample_uniform(1.3, 3.5, count, 1)
    spectrum = torch.randn(count, len(hz), dtype=torch.complex64) * amplitudes * (1 + hum)
    return normalize_level(torch.fft.irfft(spectrum, length), 1e-12)


def synthesize_transients(count, length):
    """[B, N] Decaying bursts of coloured noise, such as clicks, bumps and breaths."""
    onsets = torch.randn(count, length // 16).abs() ** 2 * sample_flags(1.2e-3, count, length // 16)
    decay = (-torch.arange(length // 16) / 10 ** sample_uniform(0.3, 2.4, count, 1)).exp()
    envelope = torch.fft.irfft(torch.fft.rfft(onsets) * torch.fft.rfft(decay), length // 16)
    return normalize_level(synthesize_stationary_noise(count, length) * envelope.repeat_interleave(16, 1))


def synthesize_music(length):
    """[N] One to four instruments that play random notes of a scale, at times with percussion. Includes beeps."""
    time, music = torch.arange(length) / SAMPLE_RATE, torch.zeros(length)
    beat_s, root = sample_uniform(0.1, 0.4, 1), sample_uniform(0, 12, 1)
    scale, harmonics = torch.tensor([0, 2, 4, 5, 7, 9, 11, 12]), torch.arange(1, 17)[:, None]
    for _ in range(int(torch.randint(1, 5, ()))):
        note_s = beat_s * 2 ** torch.randint(4, (1,))
        note_indices, age = (time / note_s).long(), time % note_s
        notes = (root + 12 * torch.randint(3, 7, (1,)) + scale[torch.randint(8, (1024,))])[note_indices]
        vibrato = 0.3 * torch.rand(1) ** 3 * torch.sin(35 * time)
        hz = 440 * 2 ** ((notes + vibrato - 69) / 12)
        phase = (2 * math.pi * (hz.double().cumsum(0) / SAMPLE_RATE % 1)).float()
        timbre = harmonics ** -sample_uniform(0.5, 3, 1) * (torch.randn(16, 1) * torch.rand(1)).exp()
        tone = (timbre * torch.sin(harmonics * phase) * (harmonics * hz < 7800)).sum(0)
        envelope = (-age * 10 * torch.rand(1) ** 2).exp() * (age / 10 ** sample_uniform(-2.5, -1, 1)).clamp(
            max=1
        )
        envelope = envelope * ((note_s - age) / 0.01).clamp(max=1) * sample_flags(0.85, 1024)[note_indices]
        music += normalize_level(tone * envelope) * sample_uniform(0.3, 1, 1)
    percussion = synthesize_stationary_noise(1, length)[0] * (-30 * (time % (2 * beat_s))).exp()
    return normalize_level(music + 3 * percussion * torch.rand(1) * sample_flags(0.5, 1))


class NoiseSampler:
    """Recorded noise, where the store has any, and synthetic noise."""

    def __init__(self, store):
        self.corpus = Corpus(store, "noise", (16, 20, 25)) if store.select_streams("noise") else None

    def sample_noise(self, count, frame_count):
        """[B, N] at about unit variance."""
        noise = synthesize_stationary_noise(count, frame_count * HOP_SIZE)
        if self.corpus is None:
            return noise
        clips = self.corpus.sample_clips(self.corpus.probabilities.multinomial(count, True), frame_count)
        return torch.where(sample_flags(0.4, count, 1), normalize_level(clips, 0.5), noise)
