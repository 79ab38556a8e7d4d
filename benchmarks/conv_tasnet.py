"""The speed peer: Asteroid's Conv-TasNet. Its time does not depend on its weights, which are random here."""

import time

import huggingface_hub
import soundfile
import torch

from sepcli.cli.common import available_cores
from sepcli.cli.main import keep_freed_memory

huggingface_hub.cached_download = None  # Asteroid imports this name, which the hub has dropped
from asteroid.models import ConvTasNet  # noqa: E402


def time_forward_pass(directory):
    """The time of the forward passes alone over a directory's mixtures, on every core, after one to warm up."""
    keep_freed_memory()  # as our command does
    torch.set_num_threads(available_cores())
    network = ConvTasNet(2, kernel_size=32, stride=16, sample_rate=16000).eval()
    mixtures = [
        torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in directory.rglob("*.wav")
    ]
    with torch.inference_mode():
        network(mixtures[0])
        start = time.perf_counter()
        for mixture in mixtures:
            network(mixture)
        return time.perf_counter() - start
