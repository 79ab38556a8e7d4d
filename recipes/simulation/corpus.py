"""Training audio at 16 kHz: stored in one memory-mapped file, and speed-perturbed on the training device."""

import json
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
from torch.nn import functional

from recipes.networks.layers import HOP_SIZE

SPEED_UNIT = 20  # speeds are integers, in twentieths of the original
RESAMPLING_BLOCK = 1 << 14  # samples for each unit of speed


@dataclass
class Stream:
    """All the audio of one speaker, noise or conversation, end to end."""

    role: str
    """One of speech, validation, noise and conversation."""
    corpus_index: int
    is_narrowband: bool
    start: int = 0
    length: int = 0
    turns: list = field(default_factory=list)
    """Of a conversation: (speaker index, start, end), in seconds."""


def write_store(directory, items):
    """Store `items`, each a `Stream` and its utterances. Every utterance is scaled to unit variance."""
    streams, offset = [], 0
    with (directory / "samples.f16").open("wb") as file:
        for stream, utterances in items:
            samples = np.concatenate([(x - x.mean()) / (x.std() + 1e-9) for x in utterances])
            samples = np.pad(samples, (0, -len(samples) % HOP_SIZE)).astype(np.float16)
            stream.start, stream.length = offset, len(samples)
            offset += file.write(samples.data) // 2
            streams.append(asdict(stream))
    (directory / "streams.json").write_text(json.dumps(streams))


class Store:
    """What `write_store` wrote to `directory`."""

    def __init__(self, directory):
        self.directory = directory
        self.samples = np.memmap(directory / "samples.f16", np.float16, "r")
        self.streams = [Stream(**fields) for fields in json.loads((directory / "streams.json").read_text())]

    def select_streams(self, role):
        return [stream for stream in self.streams if stream.role == role]

    def read_streams(self, streams):
        """A float16 tensor of `streams` end to end."""
        parts = [self.samples[stream.start : stream.start + stream.length] for stream in streams]
        return torch.from_numpy(np.concatenate([np.zeros(0, np.float16), *parts]))


def change_speed(samples, speed):
    """float16 `samples` played at `speed` / SPEED_UNIT, and padded with zeros to whole blocks."""
    block_size = speed * RESAMPLING_BLOCK
    blocks = functional.pad(samples, (0, -len(samples) % block_size)).view(-1, block_size)
    parts = (
        torch.fft.irfft(torch.fft.rfft(part.float()), SPEED_UNIT * RESAMPLING_BLOCK)
        for part in blocks.split(32)
    )
    return torch.cat([(part * speed / SPEED_UNIT).half().flatten() for part in parts])


def compute_stream_probabilities(streams, corpus_weights):
    """Each corpus gets its weight; within it, a stream's share grows with the square root of its length."""
    indices, sizes = np.array([s.corpus_index for s in streams]), np.sqrt([s.length for s in streams])
    probabilities = sizes / np.bincount(indices, sizes)[indices]
    if corpus_weights:
        probabilities *= np.asarray(corpus_weights)[indices]
    return probabilities / probabilities.sum()


class Corpus:
    """The streams of one role at every speed, on the default device. A voice is one stream at one speed."""

    def __init__(self, store, role, speeds=(SPEED_UNIT,), corpus_weights=()):
        self.streams, self.speeds = store.select_streams(role), speeds
        samples = store.read_streams(self.streams).to(torch.get_default_device())
        copies = [change_speed(samples, speed) for speed in speeds]
        self.frames = torch.cat(copies).view(-1, HOP_SIZE)
        lengths = np.array([stream.length for stream in self.streams]) // HOP_SIZE
        offsets = np.cumsum([0, *(len(copy) // HOP_SIZE for copy in copies)])[:-1, None]
        factors = SPEED_UNIT / np.array(speeds)[:, None]
        self.starts = torch.tensor((offsets + (lengths.cumsum() - lengths) * factors).astype(int).ravel())
        self.lengths = torch.tensor((lengths * factors).astype(int).ravel())
        self.stream_indices = torch.arange(len(self.streams)).repeat(len(speeds))
        self.corpus_indices = torch.tensor([s.corpus_index for s in self.streams] * len(speeds))
        self.is_narrowband = torch.tensor([s.is_narrowband for s in self.streams] * len(speeds))
        speed_weights = np.exp(-np.square(np.log(factors) / 0.18))
        probabilities = speed_weights * compute_stream_probabilities(self.streams, corpus_weights)
        self.probabilities = torch.tensor(probabilities.ravel(), dtype=torch.float32)

    def sample_voices(self, count, voice_count):
        """[count, voice_count] Voices of different streams; in most rows they share a corpus."""
        voices = [self.probabilities.multinomial(count, True)[:, None]]
        is_allowed = (self.corpus_indices[voices[0]] == self.corpus_indices) | (torch.rand(count, 1) < 0.3)
        weights = self.probabilities * (is_allowed + 1e-6)
        for _ in range(voice_count - 1):
            weights = weights * (self.stream_indices[voices[-1]] != self.stream_indices) + 1e-30
            voices.append(weights.multinomial(1))
        return torch.cat(voices, 1)

    def sample_frame_indices(self, voices, frame_count):
        """[..., frame_count] Consecutive rows of `frames` from a random start in each of `voices` [...]."""
        lengths = self.lengths[voices][..., None]
        positions = (torch.rand(lengths.shape) * lengths).long() + torch.arange(frame_count)
        return self.starts[voices][..., None] + positions % lengths

    def sample_clips(self, voices, frame_count):
        """[..., frame_count * HOP_SIZE]"""
        return self.frames[self.sample_frame_indices(voices, frame_count)].flatten(-2).float()
