import os
import signal
import subprocess
import sys

import pytest

from sepcli import __version__
from sepcli.cli.common import available_cores
from sepcli.cli.main import COMMANDS


@pytest.mark.parametrize("command", [(), *[(name,) for name in COMMANDS]])
def test_help_imports_no_numerical_library(sepcli, command):
    done = sepcli(*command, "--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert b"Usage: sepcli" in done.stdout and "click" in imported
    assert not imported & {"numpy", "scipy", "numba", "h5py", "soundfile", "matplotlib", "tqdm"}


def test_version(sepcli):
    assert sepcli("--version").stdout.decode() == f"sepcli {__version__}\n"


@pytest.mark.parametrize(
    "call",
    [
        "nothing",
        "featurize",
        "featurize a --shard 0/2",
        "featurize a --shard 3/2",
        "featurize a --hop-ms 900",
    ],
)
def test_a_wrong_call_gets_one_line_and_status_2(sepcli, call):
    assert sepcli(*call.split(), status=2).stderr.count("\n") == 1


def test_shell_completion(sepcli):
    request = {
        "_SEPCLI_COMPLETE": "bash_complete",
        "COMP_WORDS": "sepcli featurize --pres",
        "COMP_CWORD": "2",
    }
    assert sepcli(env={**os.environ, **request}).stdout.split() == [b"plain,--preset"]


def test_threads_follow_the_affinity_and_slurm(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 4)
    for allocated, cores in (("2", 2), ("64", 4)):
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", allocated)
        assert available_cores() == cores


def test_a_closed_pipe_ends_quietly(demo, tmp_path):
    command = [sys.executable, "-m", "sepcli", "featurize", demo / "test", "-q"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(tmp_path)}, **pipes) as job:
        job.stdout.read(10)
        job.stdout.close()
        assert (job.stderr.read(), job.wait()) == (b"", -signal.SIGPIPE)
    assert not list(tmp_path.iterdir())


def test_hdf5_never_goes_to_a_terminal(demo):
    leader, terminal = os.openpty()
    command = [sys.executable, "-m", "sepcli", "featurize", demo / "test"]
    done = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE)
    os.close(leader), os.close(terminal)
    assert done.returncode == 1 and b"terminal" in done.stderr
