"""Made the files beside it from noise. Once a format version is released, its files are never made again."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from sepcli.features.analysis import Analysis
from sepcli.storage import hdf5

COMMANDS = """
featurize speech --rate 4000 --window-ms 8 --hop-ms 4 --pool-above-hz 500 -o features.h5
train-si features.h5 --states 3 --accumulate -o statistics.h5
train-si features.h5 --states 3 -o model.h5
train-si features.h5 --topology words -o words.h5
train-sd features.h5 --model model.h5 --states 2 -o speakers.h5
eigenvoice speakers.h5 -o eigenvoices.h5
algonquin mix.wav --model speakers.h5 --speakers ann,bob -o result.h5
algonquin mix.wav --model speakers.h5 --speakers ann,bob -o out
"""
REFINER = {"first": (3, 48, 2), "places": (32, 2), "strangers": (2,), "last": (2, 44)}
REFINER |= {"layers/0/time": (3, 2, 2), "layers/0/bias": (2,), "layers/0/frequency": (3, 2, 2)}
REFINER |= {"layers/1/down": (2, 1), "layers/1/mix": (32, 32), "layers/1/bias": (32,), "layers/1/up": (1, 2)}

with tempfile.TemporaryDirectory() as name:
    scratch, random, voices = Path(name), np.random.default_rng(0), []
    for speaker, taps in (("ann", [1, -2, 1]), ("bob", [1, 2, 1])):
        voices.append(np.convolve(random.normal(0, 0.03, 2000), taps, "same"))
        (scratch / "speech" / speaker).mkdir(parents=True)
        soundfile.write(scratch / "speech" / speaker / "1.wav", voices[-1], 4000)
        (scratch / "speech" / speaker / "1.txt").write_text("oh\n")
    soundfile.write(scratch / "mix.wav", sum(voices)[:200], 4000)
    for line in COMMANDS.strip().splitlines():
        subprocess.run([sys.executable, "-m", "sepcli", *line.split()], cwd=scratch, check=True)
    (scratch / "out/frames/mix.h5").rename(scratch / "frames.h5")
    with hdf5.create(scratch / "refiner.h5", "refiner", Analysis()) as file:
        file.update({key: np.full(shape, 0.5, np.float16) for key, shape in REFINER.items()})
        file["layers/0/dilation"] = 2
    for path in scratch.glob("*.h5"):
        shutil.copy(path, Path(__file__).parent)
