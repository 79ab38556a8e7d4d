"""Made `directories/` from noise, with release 0.1.0 on PYTHONPATH. Its files are never made again."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

COMMANDS = """
mix recipe.csv -o ref
separate ref/mix --model speakers.h5 --speakers ann,bob --turns turns.rttm --kaldi -o out
"""
TURNS = ((0, 0.3, "ann"), (0.25, 0.25, "bob"))

with tempfile.TemporaryDirectory() as name:
    directory, random = Path(name), np.random.default_rng(0)
    for speaker, taps in (("ann", [1, -2, 1]), ("bob", [1, 2, 1])):
        bursts = np.convolve(random.normal(0, 0.03, 2000), taps, "same") * np.sin(np.arange(2000) / 200) ** 8
        soundfile.write(directory / f"{speaker}.wav", bursts, 4000)
    (directory / "recipe.csv").write_text(
        "mixture_ID,source_1_path,source_2_path\na,ann.wav,bob.wav\nb,bob.wav,ann.wav\n"
    )
    lines = (f"SPEAKER {id} 1 {a} {b} <NA> <NA> {who} <NA> <NA>\n" for id in "ab" for a, b, who in TURNS)
    (directory / "turns.rttm").write_text("".join(lines))
    shutil.copy(Path(__file__).with_name("speakers.h5"), directory)
    for line in COMMANDS.strip().splitlines():
        subprocess.run([sys.executable, "-m", "sepcli", *line.split()], cwd=directory, check=True)
    (directory / "speakers.h5").unlink()
    table = directory / "out/wav.scp"
    table.write_text(table.read_text().replace(name, "/data"))
    shutil.copytree(directory, Path(__file__).with_name("directories"))
