import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core.caching import NullCache

import sepcli
from sepcli.numeric.kernels import kernel

INLINED = """
from sepcli.numeric.kernels import inline
@inline
def step(x):
    return x + {}
"""
KERNEL = """
import numpy as np
from sepcli.inlined import step
from sepcli.numeric.kernels import kernel
@kernel
def run(x):
    return np.full(2, step(x)).max()
"""
JOB = """
import sys
from sepcli.user import run
print(run(1), len(run.stats.cache_misses), "scipy.linalg" in sys.modules)
"""
INTERRUPTED_JOB = """
import fcntl, os
from sepcli.numeric import kernel_cache
from sepcli.user import run

def interrupt(*arguments):
    raise KeyboardInterrupt

run._compiler.compile = interrupt
try:
    run(1)
except KeyboardInterrupt:
    if not os.fork():  # a process does not conflict with its own locks
        fcntl.lockf(kernel_cache._open_directories()[1], fcntl.LOCK_EX | fcntl.LOCK_NB)
        print("unlocked")
    else:
        os.wait()
"""


@pytest.fixture
def start(tmp_path):
    """Starts a job in a small copy of the package, and gives a function that waits for what it prints."""
    package = tmp_path / "sepcli"
    package.mkdir()
    shutil.copy(sepcli.__file__, package)
    shutil.copytree(Path(sepcli.__file__).with_name("numeric"), package / "numeric")
    (package / "inlined.py").write_text(INLINED.format(1))
    (package / "user.py").write_text(KERNEL)

    def job(program=JOB, **variables):
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(tmp_path),
            "TMPDIR": str(tmp_path),
            **variables,
        }
        process = subprocess.Popen(
            [sys.executable, "-B", "-c", program], cwd=tmp_path, env=environment, stdout=subprocess.PIPE
        )
        return lambda: process.communicate()[0].decode().split()

    return job


def test_jobs_that_start_together_compile_once_and_a_change_is_noticed(start, tmp_path):
    outcomes = sorted(wait() for wait in [start() for _ in range(3)])
    assert outcomes == [["2", "0", "False"], ["2", "0", "False"], ["2", "1", "True"]]
    (tmp_path / "sepcli/inlined.py").write_text(INLINED.format(5))
    assert start()()[:2] == ["6", "1"]
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


@pytest.mark.parametrize(
    "statement",
    ["from sepcli.inlined import step", "from ..inlined import step", "from sepcli.inlined import *"],
)
def test_a_change_behind_a_reexport_is_detected(start, tmp_path, statement):
    (tmp_path / "sepcli/package").mkdir()
    (tmp_path / "sepcli/package/__init__.py").write_text(statement)
    (tmp_path / "sepcli/user.py").write_text(KERNEL.replace("sepcli.inlined", "sepcli.package"))
    assert start()()[0] == "2"
    (tmp_path / "sepcli/inlined.py").write_text(INLINED.format(5))
    assert start()()[0] == "6"


def test_an_interrupted_compilation_releases_its_lock(start):
    assert start(INTERRUPTED_JOB)() == ["unlocked"]


def test_neither_the_install_nor_home_need_be_writable(start, tmp_path):
    for blocked in ("sepcli/__pycache__", ".cache"):  # a file in a folder's place stops root too
        (tmp_path / blocked).touch()
    assert [start()()[:2] for _ in range(2)] == [["2", "1"], ["2", "0"]]


def test_a_kernel_shares_no_function_that_another_may_have_compiled_differently():
    ordered = kernel(lambda values: np.sort(values))
    ordered._cache = NullCache()
    assert ordered(np.float32([2, 1])).tolist() == [1, 2]
    (code,) = ordered.inspect_llvm().values()
    linkages = re.findall(r"^define (\w+) .*@_ZN5numba\w*quicksort", code, re.MULTILINE)
    assert set(linkages) == {"internal"}
