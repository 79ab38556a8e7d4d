"""Every command refuses to replace what it did not write, and leaks no path."""

import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from stand_in import read_tree, split, write_noise

from sepcli.cli.main import group
from sepcli.errors import SepcliError
from sepcli.storage.features import read_features
from sepcli.storage.references import read_references

FIXTURES = Path(__file__).parents[1] / "storage" / "version1"
SEPARATE = "separate speech/ann/1.wav --model speakers.h5 --speakers ann,bob -j 1"
COMMANDS = {
    "featurize speech -o": "features",
    "train-si features.h5 --states 2 --steps 1 -j 1 -o": "model",
    "train-si features.h5 --states 2 --accumulate -j 1 -o": "statistics",
    "train-sd speakers.h5 -j 1 -o": "speakers",
    "eigenvoice speakers.h5 -o": "eigenvoices",
    "eigenvoice --place features.h5 --model eigenvoices.h5 -j 1 -o": "speakers",
    f"{SEPARATE} -o": "result",
    f"{SEPARATE} -o out --save-models": "speakers",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in FIXTURES.glob("*.h5"):
        shutil.copyfile(path, path.name)
    for seed, name in enumerate(["ann/1", "ann/2", "bob/1", "bob/2"]):
        write_noise(f"speech/{name}.wav", seed, channel_count=2)


def run(line):
    group.main(line.split(), standalone_mode=False)


def assert_refused(line, message):
    before = read_tree()
    with pytest.raises(SepcliError, match=message):
        run(line)
    assert read_tree() == before


@pytest.mark.parametrize("command", COMMANDS)
def test_only_an_unmodified_file_of_the_same_kind_is_replaced(command):
    Path("target.h5").write_text("the user's")
    assert_refused(f"{command} target.h5", r"target\.h5: exists and is not a")
    shutil.copyfile("frames.h5", "target.h5")
    assert_refused(f"{command} target.h5", r"target\.h5: is one recording's posteriors, not a")
    run(f"{command} target.h5 --overwrite")
    run(f"{command} target.h5")
    with h5py.File("target.h5", "r+") as file:
        assert file.attrs["kind"] == COMMANDS[command]
        file.attrs["low_hz"] = 56.0
    assert_refused(f"{command} target.h5", r"target\.h5: was modified")


def test_a_forgotten_output_name_replaces_no_recording():
    assert_refused("featurize -o speech/ann/1.wav speech/ann/2.wav", r"speech/ann/1\.wav: exists")
    assert_refused("featurize speech -o speech/ann/1.wav --overwrite", "would replace an input")


def test_saved_models_need_a_file_of_their_own():
    assert_refused(f"{SEPARATE} -o x.h5 --save-models ./x.h5", r"x\.h5: is also the result's output")
    assert_refused(f"{SEPARATE} -o out --save-models speakers.h5 --overwrite", "would replace an input")
    run(f"{SEPARATE} -o out --save-models x.h5 --shard 1/2")
    assert_refused(f"{SEPARATE} -o out --save-models x.h5 --shard 2/2", r"x\.h5: is the output of shard 1/2")


@pytest.mark.parametrize("command", ["separate speech --kaldi", "mix speech", "featurize speech"])
def test_an_empty_output_is_a_usage_error(sepcli, command):
    assert "the path is empty" in sepcli(*command.split(), "-o", "", status=2).stderr


@pytest.mark.parametrize("name", ["s1/other.wav", "recipe.csv", "turns.rttm", "mix/mix-000.wav"])
def test_mix_keeps_the_users_files(name):
    Path("ref", name).parent.mkdir(parents=True)
    Path("ref", name).write_text("the user's")
    assert_refused("mix speech -n 1 -o ref", f"ref/{name}: exists")
    run("mix speech -n 1 -o ref --overwrite")
    assert "mix-000" in read_references(Path("ref"), partial=True)


def test_results_and_references_do_not_share_a_directory():
    split("speech")
    assert_refused("mix speech -n 1 -o out", "out: is a result")
    run("mix speech -n 1 -o out --overwrite")
    assert list(read_references(Path("out"))) == ["mix-000"] and not Path("out/report.jsonl").exists()
    with pytest.raises(SepcliError, match="out: is a reference directory"):
        split("speech")


@pytest.mark.parametrize("change", ["audio", "channel"])
def test_shards_of_featurize_and_mix_must_have_the_same_audio(change):
    def run_shard(index, options=""):
        run(f"featurize speech --shard {index}/2 -o {index}.h5 {options}")
        run(f"mix speech -n 4 --shard {index}/2 -o ref {options}")

    run_shard(1)
    options = "--channel 2" if change == "channel" else ""
    if change == "audio":
        write_noise("speech/ann/1.wav", 9, channel_count=2)
    run_shard(2, options)
    with pytest.raises(SepcliError, match=r"2\.h5 was made from other inputs or options"):
        read_features([Path("1.h5"), Path("2.h5")])
    with pytest.raises(SepcliError, match="run every shard of sepcli mix"):
        read_references(Path("ref"))
    run_shard(1, options)
    assert (
        len(read_features([Path("1.h5"), Path("2.h5")]).list_entries())
        == len(read_references(Path("ref")))
        == 4
    )


def test_a_second_piped_input_needs_an_id(sepcli):
    first, second = (Path(f"speech/ann/{number}.wav").read_bytes() for number in (1, 2))
    command = ["separate", "-", *SEPARATE.split()[2:], "-o", "out"]
    sepcli(*command, stdin=first)
    assert "up to date" in sepcli(*command, stdin=first).stderr
    assert "already holds stdin" in sepcli(*command, stdin=second, status=1).stderr
    sepcli(*command, "--id", "second", stdin=second)
    assert sorted(path.stem for path in Path("out/s1").iterdir()) == ["second", "stdin"]


def test_a_file_names_none_of_its_owners_directories(sepcli, tmp_path):
    sepcli(
        "featurize",
        tmp_path / "speech",
        f"--like={tmp_path}/model.h5",
        "--shard",
        "1/1",
        f"-o{tmp_path}/f.h5",
    )
    with h5py.File("f.h5") as file:
        assert file.attrs["command"] == "sepcli featurize speech --like=model.h5 --shard 1/1 -of.h5"
    assert tmp_path.name.encode() not in Path("f.h5").read_bytes()


def test_a_replaced_file_keeps_its_mode_and_a_link_its_target():
    Path("link.h5").symlink_to("features.h5")
    Path("features.h5").chmod(0o600)
    run("featurize speech -o link.h5")
    assert Path("link.h5").is_symlink() and Path("features.h5").stat().st_mode & 0o777 == 0o600
    assert len(read_features([Path("features.h5")]).list_entries()) == 4


def test_dev_stdout_appends_to_a_redirected_file():
    Path("log").write_text("earlier\n")
    with Path("log").open("ab") as log:
        subprocess.run(
            [sys.executable, "-m", "sepcli", "featurize", "speech", "-o", "/dev/stdout"],
            stdout=log,
            check=True,
        )
    assert Path("log").read_bytes().startswith(b"earlier\n\x89HDF")


def test_errors_name_the_output_or_input_once(sepcli):
    Path(".f.h5.unfinished/data").mkdir(parents=True)
    assert (
        sepcli("featurize", "speech", "-o", "f.h5", status=1).stderr
        == "sepcli: error: f.h5: Is a directory\n"
    )
    error = sepcli("featurize", "-", "-o", "g.h5", stdin=b"not audio" * 99, status=1).stderr
    assert error.count("stdin") + error.count("standard input") == 1
    error = sepcli("featurize", "speech", "-o", "model.h5/f.h5", status=1).stderr
    assert "model.h5: is a file" in error


@pytest.mark.parametrize(
    "arguments",
    [
        "separate x --scale nan",
        "algonquin x --psi nan",
        "eigenvoice x --share nan",
        "featurize x --low-hz inf",
    ],
)
def test_options_must_be_finite(sepcli, arguments):
    assert "not a finite number" in sepcli(*arguments.split(), status=2).stderr
