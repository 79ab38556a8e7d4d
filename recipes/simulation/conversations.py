"""Simulated and real conversations with frame-level speaker activity. Shapes: B examples, S speaker slots."""

import numba
import numpy as np
import torch
from torch.nn import functional

from recipes.networks.layers import HOP_SIZE, SAMPLE_RATE
from recipes.simulation import augmentation
from recipes.simulation.augmentation import convert_db_to_gain, normalize_level, sample_flags, sample_uniform
from recipes.simulation.corpus import SPEED_UNIT, Corpus

FRAME_COUNT = 1024
SLOT_COUNT = 4
FRAME_RATE = SAMPLE_RATE / HOP_SIZE
SPEAKER_COUNTS = (0, *[1] * 3, *[2] * 15, *[3] * 6, *[4] * 5)  # drawn uniformly


def detect_speech(frames):
    """The energy [T] of clean `frames` [T, HOP_SIZE], and whether each is speech; pauses under 0.27 s count."""
    parts = (part.float() for part in frames.split(1 << 18))
    energy = torch.cat([part.square().mean(1) + 3 * part.diff().square().mean(1) for part in parts])
    energy = functional.avg_pool1d(energy[None], 3, 1, 1)
    floor = -functional.max_pool1d(-functional.avg_pool1d(energy, 5, 1, 2), 251, 1, 125)
    is_loud = (energy > (6 * floor).clamp(0.006, 0.15)).float()
    without_clicks = -functional.max_pool1d(-is_loud, 3, 1, 1)
    return energy[0], -functional.max_pool1d(-functional.max_pool1d(without_clicks, 21, 1, 10), 17, 1, 8)[
        0
    ] > 0.5


@numba.njit
def insert_turn(indices, gains, onset, duration, cursor, start, length, energy, is_speech):
    """Fill one slot's `indices` [T] and `gains` [T] from frame `onset` with about `duration` frames of a voice,
    cut at an energy minimum. Return the turn's end, and the new `cursor` within the voice.
    """
    for _ in range(100):
        if is_speech[start + (cursor + 3) % length]:
            break
        cursor += 1
    count, lowest = duration, np.inf
    for candidate in range(max(10, duration - min(duration // 3, 25)), duration + min(duration // 3, 25) + 4):
        if energy[start + (cursor + candidate) % length] < lowest:
            count, lowest = candidate, energy[start + (cursor + candidate) % length]
    gain = 10 ** (np.random.normal(0, 2.5) / 20)
    for offset in range(max(0, -onset), min(count, len(indices) - onset)):
        indices[onset + offset], gains[onset + offset] = start + (cursor + offset) % length, gain
    return onset + count, cursor + count


@numba.njit
def plan_turns(starts, lengths, energy, is_speech):
    """Corpus frame indices [B, S, T] and gains [B, S, T] for the voices at `starts` [B, S], of `lengths` [B, S]."""
    indices = np.zeros((len(starts), SLOT_COUNT, FRAME_COUNT), np.int64)
    gains = np.zeros(indices.shape, np.float32)
    for b in range(len(starts)):
        speaker_count = SPEAKER_COUNTS[np.random.randint(len(SPEAKER_COUNTS))]
        mean_turn = FRAME_RATE * np.exp(np.random.uniform(np.log(0.6), np.log(7)))
        mean_gap = FRAME_RATE * np.exp(np.random.uniform(np.log(0.03), np.log(1.5)))
        overlap_probability = max(0.0, np.random.uniform(-0.2, 0.6))
        mean_overlap = FRAME_RATE * np.exp(np.random.uniform(np.log(0.2), np.log(2.5)))
        if np.random.random() < 0.25:  # speakers who mostly overlap
            mean_turn, overlap_probability, mean_overlap = (
                4 * FRAME_RATE,
                0.95,
                np.random.uniform(2, 8) * FRAME_RATE,
            )
        cursors, ends = np.random.randint(0, 1 << 30, SLOT_COUNT), np.full(SLOT_COUNT, -1000)
        time, slot = np.random.randint(-100, 60), 0
        while speaker_count and time < FRAME_COUNT:
            if speaker_count > 1 and np.random.random() < 0.8:
                slot = (slot + np.random.randint(1, speaker_count)) % speaker_count
            onset, duration = max(time, ends[slot] + 4), 16 + int(mean_turn * np.random.gamma(1.5, 0.6))
            ends[slot], cursors[slot] = insert_turn(
                indices[b, slot], gains[b, slot], onset, duration, cursors[slot],
                starts[b, slot], lengths[b, slot], energy, is_speech,
            )  # fmt: skip
            other, backchannel_onset = np.random.randint(speaker_count), np.random.randint(onset, ends[slot])
            if other != slot and backchannel_onset > ends[other] and np.random.random() < overlap_probability:
                ends[other], cursors[other] = insert_turn(
                    indices[b, other], gains[b, other], backchannel_onset, np.random.randint(14, 60), cursors[other],
                    starts[b, other], lengths[b, other], energy, is_speech,
                )  # fmt: skip
            time = ends[slot] + int(np.random.exponential(mean_gap))
            if np.random.random() < overlap_probability:
                time = max(onset + 8, ends[slot] - int(np.random.exponential(mean_overlap)))
            elif np.random.random() < 0.06:
                time += np.random.randint(60, 400)
    return indices, gains


class RealConversations:
    """Recorded conversations with their reference turns."""

    def __init__(self, store, speeds):
        self.corpus = Corpus(store, "conversation", speeds)
        activity = np.zeros((len(self.corpus.frames), SLOT_COUNT), bool)
        voices = ((speed, stream) for speed in speeds for stream in self.corpus.streams)
        for (speed, stream), start in zip(voices, self.corpus.starts.tolist(), strict=True):
            rate = FRAME_RATE * SPEED_UNIT / speed
            for slot, start_s, end_s in stream.turns:
                activity[start + round(start_s * rate) : start + round(end_s * rate), slot] = True
        self.activity = torch.tensor(activity)

    def sample_excerpts(self, count):
        """Samples [B, N], activity [B, S, T], and whether each is narrowband [B]."""
        voices = self.corpus.probabilities.multinomial(count, True)
        indices = self.corpus.sample_frame_indices(voices, FRAME_COUNT)
        return (
            self.corpus.frames[indices].flatten(1),
            self.activity[indices].mT,
            self.corpus.is_narrowband[voices],
        )


class ConversationSimulator:
    def __init__(self, corpus, noise_sampler, music_count):
        self.corpus, self.noise_sampler = corpus, noise_sampler
        energy, self.is_speech = detect_speech(corpus.frames)
        self.host_tables = energy.cpu().numpy(), self.is_speech.cpu().numpy()
        music = [augmentation.synthesize_music(FRAME_COUNT * HOP_SIZE).half() for _ in range(music_count)]
        self.music = torch.stack(music)

    def simulate_sources(self, voices):
        """Dry sources [B, S, N] and their activity [B, S, T], for `voices` [B, S]."""
        bounds = (table[voices].cpu().numpy() for table in (self.corpus.starts, self.corpus.lengths))
        indices, gains = map(torch.tensor, plan_turns(*bounds, *self.host_tables))
        is_open = (gains > 0).float()
        fades = (
            functional.interpolate(is_open, scale_factor=HOP_SIZE, mode="linear")
            .mul_(2)
            .sub_(1)
            .clamp_(min=0)
        )
        sources = (self.corpus.frames[indices] * gains[..., None]).flatten(2) * fades
        return sources, self.is_speech[indices] & (gains > 0)

    def sample_background(self, activity):
        """[B, N] Noise, transients, and music that is either quiet throughout or loud between the turns."""
        count, length = len(activity), FRAME_COUNT * HOP_SIZE

        def sample_gains(probability, low_db, high_db):
            return sample_flags(probability, count, 1) * convert_db_to_gain(
                sample_uniform(low_db, high_db, count, 1)
            )

        background = self.noise_sampler.sample_noise(count, FRAME_COUNT) * sample_gains(0.75, -45, -3)
        background += augmentation.synthesize_stationary_noise(count, length) * sample_gains(0.06, -12, 1)
        background += augmentation.synthesize_transients(count, length) * sample_gains(0.45, -35, -8)
        is_pause = 1 - functional.max_pool1d(activity.any(1, keepdim=True).float(), 41, 1, 20)
        music_gains = sample_gains(0.1, -30, -6) + sample_gains(0.15, -15, 3) * is_pause[:, 0]
        music_gains = functional.interpolate(music_gains[:, None], length, mode="linear")[:, 0]
        return background + self.music[torch.randint(len(self.music), (count,))] * music_gains

    def render_mixtures(self, sources, activity, is_narrowband):
        """[B, N] `sources` [B, S, N] through their own and a shared channel, with a background and distortion."""
        count, _, length = sources.shape
        hz = augmentation.get_frequencies(length)
        is_call = sample_flags(0.2, count) | (is_narrowband.any(1) & sample_flags(0.8, count))
        has_own_line = sample_flags(0.2, count, 1, 1) | (
            is_call[:, None, None] & sample_flags(0.6, count, 1, 1)
        )
        coarse_hz = augmentation.get_frequencies(2048)
        lines = augmentation.sample_passband(
            coarse_hz, is_call[:, None] | sample_flags(0.2, count, SLOT_COUNT)
        )
        lines = lines * augmentation.sample_equalizer(coarse_hz, 0.6, count, SLOT_COUNT)
        own = torch.where(
            has_own_line, lines, augmentation.sample_equalizer(coarse_hz, 0.12, count, SLOT_COUNT)
        )
        own = own * convert_db_to_gain(torch.randn(count, SLOT_COUNT, 1) * sample_uniform(0, 7, count, 1, 1))
        own = functional.interpolate(own, len(hz), mode="linear", align_corners=True)
        halves = (
            sources * (torch.arange(length) < length // 2),
            sources * (torch.arange(length) >= length // 2),
        )
        rooms = augmentation.sample_room_spectra(length, 0.5, -5, count, 2 * SLOT_COUNT).view(
            count, 2, SLOT_COUNT, -1
        )
        has_moved = sample_flags(
            0.5, count, SLOT_COUNT, 1
        )  # then the second half has another impulse response
        speech = torch.fft.rfft(halves[0]) * rooms[:, 0]
        speech += torch.fft.rfft(halves[1]) * torch.where(has_moved, rooms[:, 1], rooms[:, 0])
        speech = (speech * own).sum(1)
        speech_fraction = activity.any(1).float().mean(1, keepdim=True).clamp(min=0.1)
        level = (2 * speech.abs().square().sum(1, keepdim=True) / speech_fraction).sqrt() / length
        spectrum = speech / level.clamp(min=0.02) + torch.fft.rfft(self.sample_background(activity))
        spectrum *= augmentation.sample_equalizer(hz, 0.5, count) * augmentation.sample_passband(hz, is_call)
        mixtures = normalize_level(torch.fft.irfft(spectrum))
        drive = sample_uniform(0.01, 0.6, count, 1) * sample_flags(0.15, count, 1) + 1e-3
        return (mixtures * drive).tanh() / drive
