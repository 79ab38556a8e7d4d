"""Random sequences of commands, edits and kills against one directory."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
import soundfile
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from stand_in import RATE, read_ratios, split, write_noise

from sepcli.errors import SepcliError
from sepcli.runtime import journal
from sepcli.runtime.shards import Shard
from sepcli.workflows.mix import Sampling, make_mixtures
from sepcli.workflows.scoring.score import score_results

IDS = st.sampled_from("abc")
INPUTS = st.sampled_from(["mix", "mix", "mix/a.wav", "mix/b.wav", "other/a.wav"])
SHARDS = st.sampled_from([None, None, Shard(1, 2), Shard(2, 2)])
KILL_POINTS = st.none() | st.integers(0, 40)
USER_FILES = [
    "s1/a.wav",
    "s3/b.wav",
    "turns/a.rttm",
    "turns/c.rttm",
    "frames/b.h5",
    "text",
    "utt2spk",
    "recipe.csv",
]


class Killed(BaseException):
    pass


@contextlib.contextmanager
def kill_after(operation_count):
    """After that many renames, deletions and appends, none succeeds, as if the process had been killed."""
    remaining = iter(range(10**6 if operation_count is None else operation_count))

    def limit(function):
        def call(path, *arguments, **options):
            is_temporary = function is unlink and path.suffix == ".partial"
            if not is_temporary and next(remaining, None) is None:
                raise Killed
            return function(path, *arguments, **options)

        return call

    unlink = Path.unlink
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        for owner, name in ((Path, "replace"), (Path, "unlink"), (journal, "append_records")):
            patch.setattr(owner, name, limit(getattr(owner, name)))
        yield


class OutputDirectoryMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.previous_directory, self.directory = Path.cwd(), tempfile.mkdtemp()
        os.chdir(self.directory)
        self.user_files, self.has_run = {}, False
        Path("model").write_text("1")
        write_noise("other/a.wav", 9)
        for id in "abc":
            write_noise(f"mix/{id}.wav")
            for name in ("s1", "s2"):
                Path("ref", name).mkdir(parents=True, exist_ok=True)
                soundfile.write(f"ref/{name}/{id}.wav", soundfile.read("mix/a.wav")[0] / 2, RATE)
        for seed, speaker in enumerate(("ann", "bob")):
            write_noise(f"speech/{speaker}/1.wav", seed)
        shutil.copy("mix/a.wav", "original.wav")
        self.change_input("a", "edit")
        shutil.copy("mix/a.wav", "other/a.wav")
        shutil.copy("original.wav", "mix/a.wav")

    def teardown(self):
        os.chdir(self.previous_directory)
        shutil.rmtree(self.directory)

    @initialize(has_result=st.booleans())
    def start(self, has_result):
        if has_result:
            split("mix", model="model")

    @rule(
        path=INPUTS,
        share=st.sampled_from([0.1, 0.3]),
        kaldi=st.booleans(),
        shard=SHARDS,
        kill_point=KILL_POINTS,
    )
    def separate(self, path, share, kaldi, shard, kill_point):
        self.has_run = True
        with kill_after(kill_point), contextlib.suppress(SepcliError):
            split(path, model="model", share=share, kaldi=kaldi, shard=shard, encoding="pcm16")

    @rule(kill_point=KILL_POINTS)
    def mix(self, kill_point):
        with kill_after(kill_point), contextlib.suppress(SepcliError):
            make_mixtures([Path("speech")], Path("out"), sampling=Sampling(count=1))

    @rule(content=st.sampled_from(["1", "1.5"]))
    def retrain(self, content):
        Path("model").write_text(content)

    @rule(id=IDS, change=st.sampled_from(["edit", "corrupt", "remove", "restore"]))
    def change_input(self, id, change):
        """An edit alters one sample, so that a score still identifies the system."""
        path, data = Path(f"mix/{id}.wav"), Path("original.wav").read_bytes()
        path.write_bytes({"edit": data[:-2] + b"\1\0", "corrupt": b"bad"}.get(change, data))
        if change == "remove":
            path.unlink()

    @rule(name=st.sampled_from(USER_FILES), is_rerun=st.booleans())
    def write_user_file(self, name, is_rerun):
        path = Path("out", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.user_files[path] = (path.read_bytes() if path.exists() else b"") + b"\n;; edited\n"
        path.write_bytes(self.user_files[path])
        if is_rerun:
            self.separate("mix", 0.1, kaldi=True, shard=None, kill_point=None)

    @precondition(lambda self: self.has_run)
    @rule()
    def recover(self):
        """Once the user's files are moved away, no earlier kill stops the whole job from succeeding."""
        self.has_run = False
        while self.user_files:
            self.user_files.popitem()[0].unlink()
        for id in "abc":
            self.change_input(id, "restore")
        try:
            split("mix", model="model")
        except SepcliError as error:
            assert "from another input" in str(error) or "is a reference directory" in str(error)
            split("mix", model="model", overwrite=True)
        assert read_ratios("out") == dict.fromkeys("abc", 0.25 * float(Path("model").read_text()))

    @rule(shard=SHARDS, partial=st.booleans())
    def score(self, shard, partial):
        if Path("out/report.jsonl").exists():
            with contextlib.suppress(SepcliError):
                report = score_results(
                    "out", "ref", measures="snr", keep_order=True, shard=shard, partial=partial
                )
                assert len({round(mixture.sources[0]["snr"], 1) for mixture in report.mixtures}) <= 1

    @invariant()
    def user_files_are_unchanged(self):
        assert {path: path.read_bytes() for path in self.user_files} == self.user_files

    @invariant()
    def readers_see_one_system(self):
        if Path("out/report.jsonl").exists():
            with contextlib.suppress(SepcliError):
                assert len(set(read_ratios("out", whole=False).values())) <= 1


TestOutputDirectory = OutputDirectoryMachine.TestCase
TestOutputDirectory.settings = settings(max_examples=60, stateful_step_count=20)
