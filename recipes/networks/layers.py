"""The STFT of sepcli's default analysis, and the transformer layer."""

import torch
from torch import nn
from torch.nn import functional

SAMPLE_RATE = 16_000
FFT_SIZE = 1024
HOP_SIZE = 256
BIN_COUNT = 512  # the Nyquist bin is dropped


def compute_stft(samples):
    """[..., samples] -> [..., T, F, 2], the real and imaginary parts."""
    window = torch.hann_window(FFT_SIZE, device=samples.device)
    frames = functional.pad(samples, (FFT_SIZE // 2, FFT_SIZE // 2)).unfold(-1, FFT_SIZE, HOP_SIZE)
    return torch.view_as_real(torch.fft.rfft(frames * window))[..., :BIN_COUNT, :]


class TransformerLayer(nn.Module):
    """[B, T, C] A gated feed-forward layer, then attention without position encoding, so any T is valid."""

    def __init__(self, channels, head_count=4):
        super().__init__()
        self.head_count = head_count
        self.feedforward = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 2 * channels), nn.GLU(), nn.Linear(channels, channels)
        )
        self.norm = nn.LayerNorm(channels)
        self.qkv = nn.Linear(channels, 3 * channels)
        self.output = nn.Linear(channels, channels, bias=False)

    def forward(self, x):
        x = x + self.feedforward(x)
        query, key, value = (
            self.qkv(self.norm(x)).unflatten(-1, (3, self.head_count, -1)).permute(2, 0, 3, 1, 4)
        )
        context = functional.scaled_dot_product_attention(query, key, value)
        return x + self.output(context.transpose(1, 2).flatten(2))
