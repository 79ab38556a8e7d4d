"""`sepcli mix`: test mixtures and their references, from a recipe or drawn from a corpus."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sepcli.corpus.corpus import CorpusOptions
from sepcli.corpus.transcripts import TranscriptFinder
from sepcli.errors import UsageError
from sepcli.formats.recipes import is_recipe_file, read_recipe
from sepcli.runtime import atomic
from sepcli.runtime.fingerprints import compute_fingerprint
from sepcli.runtime.parallel import ordered_map
from sepcli.runtime.reporting import FailureCollector, log, track_progress
from sepcli.runtime.shards import Shard, select
from sepcli.simulation.rendering import render_mixture
from sepcli.simulation.sampling import (
    CHALLENGE_RATIOS_DB,
    Sampler,
    TurnTiming,
    list_possible_conditions,
    sample_challenge,
    sample_conversations,
    sample_pairs,
    select_grid_speakers,
)
from sepcli.simulation.speakers import read_speakers
from sepcli.simulation.specs import MixtureSpec, add_transcripts, make_paths_relative, resolve_recipe
from sepcli.simulation.writer import ReferenceWriter
from sepcli.storage.guard import OutputGuard


@dataclass(frozen=True)
class Sampling:
    """How mixtures are drawn from a corpus. The fields are the command's options; `others` is `--with`."""

    count: int | None = None
    ratios: Sequence[float] | None = None
    pairs: Sequence[str] | None = None
    sexes: str | None = None
    others: Sequence[Path] = ()
    challenge: bool = False
    conversation: bool = False
    length: float = 300
    turn: Sequence[float] = (6, 12)
    overlap: Sequence[float] = (1, 3)
    seed: int = 0

    def __post_init__(self) -> None:
        if self.challenge + self.conversation + bool(self.others) > 1:
            raise UsageError("give only one of --challenge, --conversation and --with")
        if min(self.turn) < max(0.1, 2 * max(self.overlap)):
            raise UsageError("the shortest --turn must last 0.1 s, and twice the longest --overlap")
        if self.conversation and ("same-talker" in (self.pairs or ()) or not self.length > max(self.turn)):
            raise UsageError(
                "a conversation needs two different speakers, and a --length above the longest turn"
            )


def is_recipe(inputs: Sequence[Path]) -> bool:
    """Whether `inputs` name a recipe rather than a corpus."""
    return any(map(is_recipe_file, inputs))


def make_mixtures(
    inputs: Sequence[Path],
    output: Path,
    *,
    sampling: Sampling | None = None,
    root: Path | None = None,
    noise_root: Path | None = None,
    clean: bool = False,
    pad: bool = False,
    rate: int | None = None,
    transcripts: Path | None = None,
    reading: CorpusOptions | None = None,
    shard: Shard | None = None,
    force: bool = False,
    overwrite: bool = False,
    jobs: int = 1,
) -> None:
    """Write the reference directory `output`. Raises `SkippedInputsError` if any mixture failed."""
    reading, sampling = reading or CorpusOptions(), sampling or Sampling()
    if output == atomic.STREAM:
        raise UsageError("mix writes a directory, which cannot go to standard output")
    if not is_recipe(inputs):
        specs = _sample_specs(inputs, reading, root, sampling)
    elif len(inputs) > 1:
        raise UsageError("give one recipe, or a corpus")
    else:
        mixtures = read_recipe(atomic.get_seekable_path(inputs[0]))
        mixtures = [replace(mixture, noise=None) for mixture in mixtures] if clean else mixtures
        specs = resolve_recipe(mixtures, [root] if root else [inputs[0].parent, Path()], noise_root, reading)
    specs = make_paths_relative(specs, output, root, noise_root)
    finder = TranscriptFinder(transcripts)
    specs = [add_transcripts(replace(spec, pad=spec.pad or pad), finder) for spec in specs]
    for problem in finder.problems:
        log.warning(f"not taken as a transcript: {problem}")
    guard = OutputGuard([*inputs, transcripts], overwrite=overwrite)
    guard.add_inputs({entry.path for spec in specs for entry in spec.list_entries()})
    _write_mixtures(specs, guard, output, rate, shard, force, jobs)


def _sample_specs(
    inputs: Sequence[Path], reading: CorpusOptions, root: Path | None, sampling: Sampling
) -> list[MixtureSpec]:
    speakers = read_speakers(inputs, reading, sampling.sexes)
    ratios, conditions = sampling.ratios or [0.0], sampling.pairs or ["any"]
    default_count = 1 if sampling.conversation else 100
    if sampling.challenge:
        speakers, ratios = select_grid_speakers(speakers), sampling.ratios or CHALLENGE_RATIOS_DB
        conditions = sampling.pairs or list_possible_conditions(speakers) or ["same-talker"]
        default_count = 20 * len(ratios) * len(conditions)
        log.info(f"talker conditions: {', '.join(conditions)}")
    count = sampling.count or default_count
    sampler = Sampler(count, ratios, conditions, sampling.seed, root, allow_fewer=sampling.count is None)
    if sampling.challenge:
        return sample_challenge(sampler, speakers)
    if sampling.conversation:
        return sample_conversations(
            sampler, speakers, TurnTiming(sampling.length, sampling.turn, sampling.overlap)
        )
    others = read_speakers(sampling.others, replace(reading, speaker_depth=None), None, check_layout=False)
    return sample_pairs(sampler, speakers, others)


def _write_mixtures(
    specs: list[MixtureSpec],
    guard: OutputGuard,
    output: Path,
    rate: int | None,
    shard: Shard | None,
    force: bool,
    jobs: int,
) -> None:
    directory = guard.open_directory(output, "reference")
    fingerprints = {spec.mixture.id: compute_fingerprint(spec.compute_fingerprint(), rate) for spec in specs}
    job = compute_fingerprint(fingerprints, shard and shard.count)
    writer = ReferenceWriter(directory, [spec.mixture for spec in specs], job)
    own_specs = {spec.mixture.id: spec for spec in select(specs, shard, MixtureSpec.estimate_duration)}
    pending_ids = writer.begin({id: fingerprints[id] for id in own_specs}, force=force)
    failures = FailureCollector()

    def write_mixture(id: str) -> None:
        rendered = render_mixture(own_specs[id], rate)
        writer.write_mixture(id, rendered.gains, rendered.blocks, rate=rendered.rate, length=rendered.length)

    with track_progress(len(pending_ids), "mixtures") as advance:
        for _ in ordered_map(lambda id: failures.attempt(id, partial(write_mixture, id)), pending_ids, jobs):
            advance(1)
    if other_count := writer.finish({spec.mixture.id: spec.turns for spec in specs}):
        log.warning(
            f"{output} keeps {other_count} earlier mixtures with other ids; use an empty directory to avoid them"
        )
    made_count = len(pending_ids) - len(failures.names)
    log.info(f"mixtures made: {made_count}, up to date: {len(own_specs) - len(pending_ids)}")
    failures.finish(len(own_specs))
