"""Train the refiner: python recipes/refiner.py FOLDER sepcli/data/refiner.h5 [STEPS [START.h5]]

FOLDER comes from refiner_examples.py, and START.h5 holds weights to go on from.
This needs PyTorch; running the refiner does not. The network is that of
sepcli/separation/masking/refiner.py, and its weights are stored as that module reads them.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from corpus import ANALYSIS
from refiner_examples import FRAMING, VALIDATION
from torch import nn
from torch.nn import functional

from sepcli.features.bands import to_bins
from sepcli.separation.masking import refiner_features
from sepcli.separation.masking.refiner import (
    CORRECTION,
    GROUP,
    OUTPUTS,
    POSITION_COUNT,
    TAP,
    TAPS,
    compress_mask_range,
)
from sepcli.storage import hdf5
from sepcli.storage.models import BUILT_IN

WIDTH, NARROW = 64, 8
DILATIONS = (1, 2, 4, 8, 1, 2)
ACROSS_AFTER = (1, 3)
BATCH, STEPS = 4, 30_000
WINDOW = torch.hann_window(FRAMING.window)
ADVANCES = torch.from_numpy(refiner_features.compute_phase_advances(FRAMING))
BINS = FRAMING.fft_size // 2 + 1
CELL_TO_BAND = torch.eye(refiner_features.CELLS)[:, refiner_features.CELL_OF_BAND]
BAND_TO_BIN = torch.from_numpy(to_bins(np.eye(refiner_features.BANDS, dtype=np.float32), ANALYSIS, BINS))


class Local(nn.Module):
    """Three frames, then three neighbouring places."""

    def __init__(self, dilation):
        super().__init__()
        self.time = nn.Conv2d(WIDTH, WIDTH, (3, 1), padding=(dilation, 0), dilation=(dilation, 1))
        self.frequency = nn.Conv2d(WIDTH, WIDTH, (1, 3), padding=(0, 1), bias=False)

    def forward(self, x):
        return x + self.frequency(self.time(x).relu_())

    def to_arrays(self):
        return {
            "dilation": torch.tensor(self.time.dilation[0]),
            "time": extract_taps(self.time),
            "bias": self.time.bias,
            "frequency": extract_taps(self.frequency),
        }


class Across(nn.Module):
    """Every place of a frame sees every other, through a few channels."""

    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Linear(WIDTH, NARROW, bias=False), nn.Linear(NARROW, WIDTH, bias=False)
        self.mix = nn.Linear(POSITION_COUNT * NARROW, POSITION_COUNT * NARROW)

    def forward(self, x):
        mixed = self.mix(self.down(x.permute(0, 2, 3, 1)).flatten(2)).relu_()
        return x + self.up(mixed.unflatten(2, (POSITION_COUNT, NARROW))).permute(0, 3, 1, 2)

    def to_arrays(self):
        return {"bias": self.mix.bias} | {name: layer.weight.T for name, layer in self.named_children()}


def extract_taps(convolution):
    """[3, in, out]"""
    return convolution.weight.flatten(2).permute(2, 1, 0)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(
            GROUP * refiner_features.FEATURE_COUNT, WIDTH, (1, 3), padding=(0, 1), bias=False
        )
        self.places = nn.Parameter(torch.zeros(POSITION_COUNT, WIDTH))
        self.strangers = nn.Parameter(torch.zeros(WIDTH))
        self.layers = nn.Sequential()
        for n, dilation in enumerate(DILATIONS):
            self.layers.extend([Local(dilation), *([Across()] if n in ACROSS_AFTER else [])])
        self.last = nn.Linear(WIDTH, GROUP * OUTPUTS, bias=False)
        nn.init.zeros_(self.last.weight)

    def forward(self, seen, strangers):
        """[B, T, CELLS, OUTPUTS]"""
        with torch.autocast("cpu", torch.bfloat16):
            x = self.first(seen.reshape(*seen.shape[:2], POSITION_COUNT, -1).permute(0, 3, 1, 2))
            bias = (self.places + strangers[:, None, None] * self.strangers).bfloat16()
            x = self.layers(x + bias[:, None].permute(0, 3, 1, 2))
            return self.last(x.permute(0, 2, 3, 1)).float().reshape(*seen.shape[:3], OUTPUTS)

    def to_arrays(self):
        """Views of the weights, by their names in the file."""
        parts = {"first": extract_taps(self.first), "places": self.places, "strangers": self.strangers}
        parts["last"] = self.last.weight.T
        for n, layer in enumerate(self.layers):
            parts |= {f"layers/{n}/{name}": value for name, value in layer.to_arrays().items()}
        return parts

    @torch.no_grad()
    def read(self, path):
        with hdf5.read(path, "refiner") as file:
            for name, value in self.to_arrays().items():
                value.copy_(torch.tensor(file[name][()]))

    def write(self, path):
        with hdf5.create(path, "refiner", ANALYSIS) as file:
            for name, value in self.to_arrays().items():
                file[name] = (value.half() if value.is_floating_point() else value).detach().numpy()
            file.attrs["command"] = "python recipes/refiner.py"
            file.attrs["credits"] = (BUILT_IN.parent / "CREDITS.txt").read_text()


def estimate_first_track(outputs, mask, mixture):
    spectrum = torch.stft(
        mixture, FRAMING.fft_size, FRAMING.hop, window=WINDOW, pad_mode="constant", return_complex=True
    ).mT
    mask = torch.sigmoid(torch.logit(compress_mask_range(mask)) + CORRECTION * outputs[..., 0] @ CELL_TO_BAND)
    low, high = refiner_features.FIRST_BIN, refiner_features.FIRST_BIN + refiner_features.FINE
    padded = functional.pad(spectrum[..., low:high], (0, 0, 1, 1))
    near = [spectrum[..., low + k : high + k] for k in (0, -1, 1)]
    near = torch.stack([*near, padded[:, :-2] * ADVANCES, padded[:, 2:] * ADVANCES.conj()], -1)
    weights = torch.view_as_complex(
        outputs[:, :, : refiner_features.FINE, 1:].unflatten(-1, (TAPS, 2)).contiguous()
    )
    first = spectrum * (mask @ BAND_TO_BIN) + functional.pad(
        TAP * (weights * near).sum(-1), (low, BINS - high)
    )
    frames = (torch.fft.irfft(first) * WINDOW).unflatten(-1, (4, FRAMING.hop))
    added = sum(functional.pad(frames[:, :, k], (0, 0, k, 3 - k)) for k in range(4))
    return added[:, 2:-2].flatten(1) / WINDOW.square().sum() * FRAMING.hop


def compute_errors_db(network, arrays, chosen, swapped=False):
    """Each example's error against its mixture, with a floor so that easy ones do not take over."""
    seen, mask, sources, strangers = (torch.from_numpy(array[chosen]) for array in arrays)
    mask, sources = mask.float(), sources.float()
    if swapped:
        seen = seen @ torch.from_numpy(refiner_features.SWAP).half()
        mask, sources = 1 - mask, sources.flip(1)
    outputs = network(seen.bfloat16(), strangers.float())
    error = (estimate_first_track(outputs, mask, sources.sum(1)) - sources[:, 0])[
        :, FRAMING.hop : -FRAMING.hop
    ]
    return 10 * torch.log10(error.square().mean(1) + 2e-3)


class Muon(torch.optim.Optimizer):
    """Momentum whose updates are made orthogonal (Keller Jordan and others, 2024), for convolutions too."""

    def __init__(self, weights, lr):
        super().__init__(weights, {"lr": lr})

    @torch.no_grad()
    def step(self):
        rate = self.param_groups[0]["lr"]
        for weight in self.param_groups[0]["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            x = weight.grad.lerp(momentum.lerp_(weight.grad, 0.05), 0.95).flatten(1).bfloat16()
            x = x / (x.norm() + 1e-7)
            for _ in range(4):
                square = x @ x.T
                x = torch.addmm(
                    x, torch.addmm(square, square, square, beta=-4.775, alpha=2.0315), x, beta=3.4445
                )
            weight.mul_(1 - 0.03 * rate).sub_(x.view(weight.shape), alpha=rate)


def main(directory, output, steps=STEPS, start_from=None):
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    random, steps = np.random.default_rng(0), int(steps)
    names = ("cues", "masks", "sources", "strangers")
    arrays = [np.load(Path(directory, f"{name}.npy"), mmap_mode="r") for name in names]
    network = Network()
    if start_from:
        network.read(Path(start_from))
    network.to(memory_format=torch.channels_last)
    inner = {
        p
        for p in [network.first.weight, *network.layers.parameters()]
        if p.ndim > 1 and min(p.shape[:2]) > NARROW
    }
    optimisers = (
        Muon([p for p in network.parameters() if p in inner], 0.01),
        torch.optim.AdamW([p for p in network.parameters() if p not in inner], 1.5e-3, fused=True),
    )
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda step: min((step + 1) / 100, 1.01 - step / steps))
        for each in optimisers
    ]
    recent, start = [], time.time()
    for step in range(steps + 1):
        if step % 1000 == 0 or step == steps:
            with torch.no_grad():
                held = [
                    compute_errors_db(network, arrays, each)
                    for each in np.arange(VALIDATION).reshape(-1, BATCH)
                ]
            print(
                f"step {step}, {time.time() - start:.0f} s: error {np.mean(recent or 0):.2f} dB in training, "
                f"{torch.cat(held).mean():.2f} dB held out",
                flush=True,
            )
            recent = []
            network.write(Path(output))
        loss = compute_errors_db(
            network, arrays, random.integers(VALIDATION, len(arrays[0]), BATCH), step % 2
        ).mean()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5)
        recent.append(loss.item())
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()


if __name__ == "__main__":
    main(*sys.argv[1:])
