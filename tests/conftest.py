import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import settings

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # in a background job, our commands would ignore it


@pytest.fixture
def sepcli(tmp_path):
    """Runs the command in `tmp_path` and checks its exit status. `stdout` is bytes, `stderr` text."""

    def run(*arguments, stdin=b"", status=0, **options):
        command = [sys.executable, "-m", "sepcli", *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, **{"cwd": tmp_path, **options})
        done.stderr = done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def speech():
    """The directory of real recordings beside the checkout."""
    directory = ROOT.parent / "shared" / "speech"
    if not directory.is_dir():
        pytest.skip("no real speech beside the checkout")
    return directory


@pytest.fixture(scope="session")
def demo():
    """The demo's synthetic speech: enrol/{ann,bob}/, test/{ann,bob}/ and recipe.csv."""
    return ROOT / "examples" / "demo"


@pytest.fixture
def sound(tmp_path):
    """Writes noise, or the samples given, to a file below `tmp_path`, and returns its path."""

    def write(name, samples=8000, rate=16_000, **options):
        if isinstance(samples, int):
            samples = np.random.default_rng(list(name.encode())).uniform(-0.3, 0.3, samples)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, rate, **options)
        return path

    return write
