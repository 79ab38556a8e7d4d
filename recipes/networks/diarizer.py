"""The diarization network: a convolutional speaker encoder, and a segmentation network on its features.

Every output has one row for each two frames of the input.
"""

import math

import torch
from torch import nn
from torch.nn import functional

from recipes.networks.layers import BIN_COUNT, FFT_SIZE, SAMPLE_RATE, TransformerLayer
from sepcli.models.network import SOURCE_DIMENSION, SPEAKER_DIMENSION

MEL_COUNT = 80
COUNT_CLASSES = 3  # no speech, one speaker, overlap


def build_mel_filters():
    """[F, MEL_COUNT] Triangular filters from 60 to 7,600 Hz."""
    mel = torch.log1p(torch.arange(BIN_COUNT) * SAMPLE_RATE / FFT_SIZE / 500)
    centres = torch.linspace(math.log1p(60 / 500), math.log1p(7600 / 500), MEL_COUNT + 2)
    return (1 - (mel[:, None] - centres[1:-1]).abs() / (centres[1] - centres[0])).clamp(min=0)


def build_conv2d(inputs, outputs, size, stride=1, dilation=1):
    """A convolution over [time, frequency] with batch normalization and ReLU."""
    padding = (dilation * (size[0] // 2), size[1] // 2)
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, (dilation, 1), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class SpeakerEncoder(nn.Module):
    """Log-mel [B, 2, T, MEL_COUNT] -> features [B, T / 2, C] and speaker vectors [B, T / 2, SPEAKER_DIMENSION]."""

    def __init__(self, channels=256):
        super().__init__()
        self.front = nn.Sequential(
            build_conv2d(2, 32, (3, 3)),
            build_conv2d(32, 32, (3, 3), (2, 2)),
            build_conv2d(32, 32, (3, 3)),
            build_conv2d(32, 32, (3, 3), (1, 2)),
            build_conv2d(32, 32, (3, 3), (1, 2)),
        )
        self.projection = build_conv2d(32 * MEL_COUNT // 8, channels, (1, 1))
        self.layers = nn.ModuleList(build_conv2d(channels, channels, (3, 1), 1, d) for d in (1, 2, 1, 2))
        self.expansion = build_conv2d(channels, 2 * channels, (1, 1))
        self.output = nn.Linear(2 * channels, SPEAKER_DIMENSION)

    def forward(self, log_mel):
        x = self.front(log_mel).permute(0, 2, 3, 1).flatten(2)
        x = self.projection(x[:, :, None].permute(0, 3, 1, 2))
        for layer in self.layers:
            x = x + layer(x)
        return x[..., 0].transpose(1, 2), self.output(self.expansion(x)[..., 0].transpose(1, 2))


class SegmentationLayer(nn.Module):
    """[B, T, C] A depthwise convolution over time, then a transformer layer."""

    def __init__(self, channels):
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.depthwise = nn.Conv1d(channels, channels, 15, padding=7, groups=channels)
        self.pointwise, self.transformer = nn.Linear(channels, channels), TransformerLayer(channels)

    def forward(self, x):
        local = self.depthwise(self.norm(x).transpose(1, 2)).transpose(1, 2)
        return self.transformer(x + self.pointwise(functional.silu(local)))


class DiarizationNetwork(nn.Module):
    def __init__(self, channels=192):
        super().__init__()
        self.register_buffer("mel_filters", build_mel_filters(), persistent=False)
        self.encoder = SpeakerEncoder()
        self.projection = nn.Linear(256 + SPEAKER_DIMENSION, channels)
        self.blocks = nn.ModuleList(SegmentationLayer(channels) for _ in range(4))
        self.norm = nn.LayerNorm(channels)
        self.decoders = nn.ModuleList(nn.Linear(channels, size) for size in (COUNT_CLASSES, SOURCE_DIMENSION))

    def compute_log_mel(self, power):
        """[B, 2, T, MEL_COUNT] Relative to the peak power within 0.5 s, and to the mean power of all frames."""
        with torch.autocast(power.device.type, enabled=False):
            mel = power @ self.mel_filters
        level = mel.mean(-1)[:, None]
        mean = level.mean(-1, keepdim=True) + 1e-20
        peak = functional.max_pool2d(level[..., None], (63, 1), 1, (31, 0))[..., 0]
        levels = torch.cat([peak + 1e-4 * mean, mean.expand_as(level)], 1)
        return 0.3 * (mel[:, None] / levels[..., None] + 1e-5).log() + 1.5

    def forward(self, power):
        """From the `power` spectrogram [B, T, F] at any scale:

        - logits [B, T / 2, COUNT_CLASSES] of the number of active speakers;
        - source vectors [B, T / 2, SOURCE_DIMENSION], which describe a voice together with its channel. Their product
          with a speaker's unit-length mean, less `ACTIVITY_BIAS`, is the logit that this speaker is active;
        - speaker vectors [B, T / 2, SPEAKER_DIMENSION], whose mean is an embedding that ignores the channel.
        """
        features, speaker_vectors = self.encoder(self.compute_log_mel(power))
        x = self.projection(torch.cat([features, speaker_vectors], -1)).float()
        for block in self.blocks:
            x = block(x)
        x = self.norm(x)
        count_logits, source_vectors = (decoder(x).float() for decoder in self.decoders)
        return count_logits, source_vectors, speaker_vectors.float()
