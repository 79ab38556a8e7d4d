import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sepcli.errors import SepcliError
from sepcli.runtime import atomic


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    atomic.write_text(tmp_path / "a", "old")
    with pytest.raises(ZeroDivisionError), atomic.write_file(tmp_path / "a") as partial:
        partial.write_text("new")
        raise ZeroDivisionError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_killed_writers_file_is_swept_away_and_a_live_ones_is_not(tmp_path):
    killed = (
        "import os, pathlib; from sepcli.runtime import atomic; "
        "atomic.create_temporary(pathlib.Path()); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", killed], cwd=tmp_path, check=True)
    live = tmp_path / f".sepcli-{atomic._HOST}-{os.getppid()}-0.partial"
    in_a_container = tmp_path / f".sepcli-{os.uname().nodename}-1-999999999-0.partial"
    live.touch(), in_a_container.touch()
    assert len(list(tmp_path.iterdir())) == 3
    atomic.write_text(tmp_path / "a", "")
    assert set(tmp_path.iterdir()) == {live, in_a_container, tmp_path / "a"}


@given(st.lists(st.sampled_from(["..", ".", "/", "a", "\0", "\n", "é"]), max_size=6).map("".join))
def test_no_id_leads_outside_the_folder(id):
    try:
        path = atomic.join_id(Path("/out/s1"), id, ".wav")
    except SepcliError:
        return
    assert os.path.normpath(path) == f"/out/s1/{id}.wav"
