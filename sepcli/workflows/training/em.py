"""EM training for `train-si` and `train-sd`: one resumable run, or one step at a time over statistics files."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import h5py

from sepcli.errors import SepcliError, UsageError
from sepcli.features.analysis import FeatureConfig
from sepcli.models.source import SourceModel
from sepcli.runtime import atomic
from sepcli.runtime.fingerprints import compute_fingerprint, hash_file
from sepcli.runtime.parallel import ordered_map
from sepcli.runtime.reporting import log, track_progress
from sepcli.runtime.shards import Shard, select
from sepcli.storage import hdf5, models
from sepcli.storage.guard import OutputGuard
from sepcli.storage.statistics import StatisticsFiles, write_statistics
from sepcli.training.statistics import Statistics
from sepcli.training.trainers import EMTrainer
from sepcli.training.utterance import Utterance

type ModelGetter = Callable[[str], SourceModel]
"""Returns the model of a key."""
type CurrentModelGetter = Callable[[str, EMTrainer], SourceModel]
"""Returns the model of a key before the current step."""


@dataclass(frozen=True)
class TrainingJob:
    """How much of EM one call does, and with what resources."""

    accumulate: bool = False
    """Write the statistics of one step instead of a model."""
    only_sum: bool = False
    """Add up statistics files, and write the sum."""
    previous: Path | None = None
    """The last step's model, when training one step at a time."""
    shard: Shard | None = None
    force: bool = False
    overwrite: bool = False
    jobs: int = 1

    def __post_init__(self) -> None:
        if self.only_sum and (self.accumulate or self.previous or self.shard):
            raise UsageError("--sum takes statistics files only, and no --accumulate, --from or --shard")

    def check_output(self, output: Path | None, model_kind: str, inputs: Iterable[Path | None]) -> None:
        """Raise unless this job may write `output`."""
        kind = "statistics" if self.accumulate or self.only_sum else model_kind
        OutputGuard([*inputs, self.previous], overwrite=self.overwrite).check_hdf5_file(
            output, kind, self.shard
        )


def group_by_kind(inputs: Sequence[Path], *kinds: str) -> list[list[Path]]:
    """The `inputs` of each of `kinds`. Any other input counts as the first kind, whose reader refuses it."""
    groups: dict[str, list[Path]] = {kind: [] for kind in kinds}
    for path in inputs:
        kind = kinds[0]
        if not path.is_dir() and atomic.is_hdf5(path):
            with hdf5.read(path) as file:
                kind = str(file.attrs["kind"])
        groups.get(kind, groups[kinds[0]]).append(path)
    if groups["statistics"] and not groups["features"]:
        raise UsageError("give the feature files too, to update from statistics; or else give --sum")
    return list(groups.values())


def fingerprint_utterances(utterances: Iterable[Utterance]) -> str:
    """A fingerprint of the training data that does not depend on its division into files."""
    return compute_fingerprint(
        [
            compute_fingerprint(u.id, u.speaker, u.frames, u.mean_power.tobytes().hex(), u.transcript)
            for u in utterances
        ]
    )


def sum_statistics(inputs: Sequence[Path], output: Path | None) -> None:
    """Write the sum of one step's statistics files."""
    files = StatisticsFiles(inputs)
    write_statistics(
        output, files.analysis, None, files.step, ((key, files.read_sum(key)) for key in files.keys)
    )


@dataclass(frozen=True)
class EMRun:
    """Trains one model for each key of `schedules`. A key names its model in logs and statistics files."""

    analysis: FeatureConfig
    schedules: dict[str, Callable[[], EMTrainer]]
    """Factories: a schedule may keep a model once it has run, so one is created for each use."""
    settings: object
    """Everything that the models depend on besides their utterances."""
    output: Path | None
    job: TrainingJob
    open_previous: Callable[[Path], ModelGetter]
    """Opens the file of `job.previous`."""
    other_content: object = None
    """Identifies what the output holds besides the trained models."""

    def run(
        self, statistics_paths: Sequence[Path], kind: str, write: Callable[[h5py.File, ModelGetter], None]
    ) -> None:
        """Accumulate, update from `statistics_paths`, or do every step. `write` fills a new file of `kind`."""
        job = self.job
        if job.accumulate and statistics_paths:
            raise UsageError("--accumulate takes feature files only")
        if job.previous and not (job.accumulate or statistics_paths):
            raise UsageError("--from goes with --accumulate, or with statistics files among the inputs")
        fingerprints = {
            key: compute_fingerprint(
                self.analysis, self.settings, key, fingerprint_utterances(schedule.utterances)
            )
            for key, schedule in self._unstarted_schedules.items()
        }
        run_fingerprint, step_count = compute_fingerprint(fingerprints), self._step_count
        output_fingerprint = compute_fingerprint(run_fingerprint, job.shard, self.other_content)
        if job.accumulate or statistics_paths:
            step, get_current = self._open_current_step(run_fingerprint)
            previous_hash = job.previous and hash_file(atomic.get_seekable_path(job.previous))
            step_fingerprint = compute_fingerprint(run_fingerprint, step, previous_hash)
            if job.accumulate:
                return self._accumulate(step, get_current, step_fingerprint)
            with hdf5.create(self.output, kind, self.analysis) as file:
                file.attrs.update(step=step + 1, steps=step_count, run=run_fingerprint)
                write(file, self._create_updater(statistics_paths, step, get_current, step_fingerprint))
            if step + 1 < step_count:
                log.info(f"step {step + 1} of {step_count} is done; give its output to the next with --from")
        elif not job.force and hdf5.is_current(self.output, output_fingerprint):
            log.info(f"{self.output} is up to date")
        else:
            workspace = atomic.open_workspace(self.output, resume=not job.force)
            get_trained = self._train_all(
                {key: workspace / f"{name}.h5" for key, name in fingerprints.items()}
            )
            with hdf5.create(self.output, kind, self.analysis, job.shard) as file:
                file.attrs.update(
                    step=step_count, steps=step_count, run=run_fingerprint, stamp=output_fingerprint
                )
                write(file, get_trained)
            atomic.remove_path(workspace)

    @cached_property
    def _unstarted_schedules(self) -> dict[str, EMTrainer]:
        return {key: create_schedule() for key, create_schedule in self.schedules.items()}

    @property
    def _step_count(self) -> int:
        return max((schedule.steps for schedule in self._unstarted_schedules.values()), default=0)

    def _divide_threads(self) -> tuple[int, int]:
        """The thread counts across models, and within each."""
        outer = max(1, min(self.job.jobs, len(self.schedules) // 2))
        return outer, self.job.jobs // outer

    def _update_model(
        self, key: str, schedule: EMTrainer, model: SourceModel, statistics: Statistics, step: int
    ) -> SourceModel:
        try:
            model = schedule.advance(model, statistics, step)
        except SepcliError as error:
            raise SepcliError(f"{key}: {error}") from None
        if len(self.schedules) == 1 or step == schedule.steps - 1:
            likelihood = statistics.likelihood_per_frame
            log.info(f"{key}: step {step + 1} of {schedule.steps}, log-likelihood per frame {likelihood:.3f}")
        return model

    def _train_all(self, checkpoints: dict[str, Path]) -> ModelGetter:
        def read_checkpoint(key: str) -> tuple[int, SourceModel]:
            with hdf5.read(checkpoints[key]) as file:
                return int(file.attrs["step"]), models.read_model(file["model"])

        def train_model(key: str) -> None:
            schedule = self.schedules[key]()
            first_step, model = read_checkpoint(key) if checkpoints[key].exists() else (0, schedule.start())
            if first_step:
                log.info(f"{key}: resuming after step {first_step}")
            advance(first_step)
            for step in range(first_step, schedule.steps):
                model = self._update_model(
                    key, schedule, model, schedule.accumulate(model, step, inner), step
                )
                with hdf5.create(checkpoints[key], "model", self.analysis) as file:
                    file.attrs["step"] = step + 1
                    models.write_model(file.create_group("model"), model)
                advance(1)

        outer, inner = self._divide_threads()
        total = sum(schedule.steps for schedule in self._unstarted_schedules.values())
        with track_progress(total, "EM steps") as advance:
            for _ in ordered_map(train_model, self.schedules, outer):
                pass
        return lambda key: read_checkpoint(key)[1]

    def _open_current_step(self, run_fingerprint: str) -> tuple[int, CurrentModelGetter]:
        if (previous := self.job.previous) is None:
            return 0, lambda _, schedule: schedule.start()
        with hdf5.read(previous, "model", "speakers", analysis=self.analysis) as file:
            if file.attrs.get("run") != run_fingerprint:
                raise SepcliError(
                    f"{previous}: was trained on other features or options; give every step the same"
                )
            if (step := int(file.attrs["step"])) < 1:
                raise ValueError(f"step={step} is below 1")
        if step >= self._step_count:
            raise SepcliError(f"{previous}: has had all {self._step_count} steps; it is the finished model")
        get_previous = self.open_previous(previous)
        return step, lambda key, _: get_previous(key)

    def _accumulate(self, step: int, get_current: CurrentModelGetter, step_fingerprint: str) -> None:
        shard = self.job.shard
        if not self.job.force and hdf5.is_current(self.output, f"{step_fingerprint} {shard}"):
            return log.info(f"{self.output} is up to date")
        active = {
            key: schedule for key, schedule in self._unstarted_schedules.items() if step < schedule.steps
        }
        # With many models each goes whole to one shard, which keeps the statistics files small.
        if shard and len(active) >= 4 * shard.count:
            frame_counts = {key: s.copies * sum(u.frames for u in s.utterances) for key, s in active.items()}
            keys, utterance_ids = select(list(active), shard, frame_counts.__getitem__), None
        else:
            frame_counts = {u.id: u.frames for schedule in active.values() for u in schedule.utterances}
            keys, utterance_ids = (
                list(active),
                set(select(list(frame_counts), shard, frame_counts.__getitem__)),
            )
        outer, inner = self._divide_threads()
        totals = []

        def accumulate_model(key: str) -> tuple[str, Statistics]:
            schedule = self.schedules[key]()
            statistics = schedule.accumulate(get_current(key, schedule), step, inner, utterance_ids)
            totals.append(statistics.totals)
            return key, statistics

        parts = ordered_map(accumulate_model, keys, outer)
        write_statistics(
            self.output, self.analysis, shard and shard.of([step_fingerprint]), step_fingerprint, parts
        )
        frame_count, likelihood = (sum(total[index] for total in totals) for index in (0, 1))
        log.info(
            f"step {step + 1} of {self._step_count}: frames {frame_count:.0f}, "
            f"log-likelihood per frame {likelihood / max(frame_count, 1):.3f}"
        )

    def _create_updater(
        self, paths: Sequence[Path], step: int, get_current: CurrentModelGetter, step_fingerprint: str
    ) -> ModelGetter:
        files = StatisticsFiles(paths)
        if files.step != step_fingerprint:
            raise SepcliError(
                f"{paths[0]}: was accumulated with other features, options or --from; give the same"
            )

        def get_updated(key: str) -> SourceModel:
            schedule = self.schedules[key]()
            model = get_current(key, schedule)
            if step >= schedule.steps:
                return model
            return self._update_model(key, schedule, model, files.read_sum(key, model.means.shape), step)

        return get_updated
