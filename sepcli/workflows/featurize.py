"""`sepcli featurize`: recordings to a feature file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sepcli.corpus import corpus, groups
from sepcli.corpus.corpus import CorpusOptions
from sepcli.corpus.entry import Entry
from sepcli.corpus.transcripts import TranscriptFinder
from sepcli.errors import SepcliError, UsageError
from sepcli.features.analysis import PRESETS, FeatureConfig
from sepcli.runtime.fingerprints import compute_fingerprint, hash_file
from sepcli.runtime.parallel import ordered_map
from sepcli.runtime.reporting import FailureCollector, log, track_progress
from sepcli.runtime.shards import Shard, rotate_items, select
from sepcli.storage import hdf5
from sepcli.storage.featurizing import FeatureWriter
from sepcli.storage.guard import OutputGuard


def extract_features(
    inputs: Sequence[Path],
    output: Path | None,
    *,
    preset: str | None = None,
    like: Path | None = None,
    settings: Mapping[str, Any] | None = None,
    transcripts: Path | None = None,
    group_by: str = "speaker",
    turns: Path | None = None,
    reading: CorpusOptions | None = None,
    shard: Shard | None = None,
    force: bool = False,
    overwrite: bool = False,
    jobs: int = 1,
) -> None:
    """Write the feature file `output`. Raises `SkippedInputsError` if any recording failed.

    `settings` override fields of the `FeatureConfig` of `preset`, or of the file `like`.
    """
    analysis = _select_analysis(preset, like, settings or {})
    entries = corpus.find_entries(inputs, reading)
    if turns:
        from sepcli.corpus.conversations import split_conversations

        entries = split_conversations(entries, turns)
    entries = corpus.check_utterance_ids(entries)
    input_paths = [*inputs, like, transcripts, turns, Path(group_by), *(entry.path for entry in entries)]
    OutputGuard(input_paths, overwrite=overwrite).check_hdf5_file(output, "features", shard)
    entries = sorted(groups.group_entries(entries, group_by, inputs), key=lambda entry: entry.id)
    fingerprints = {entry.id: entry.compute_fingerprint() for entry in rotate_items(entries, shard)}
    if shard:
        whole = [(entry.id, entry.name, entry.speaker, fingerprints[entry.id]) for entry in entries]
        shard = replace(
            shard, whole=compute_fingerprint(analysis, whole, transcripts and hash_file(transcripts))
        )
    entries = select(entries, shard, Entry.estimate_duration)
    failures = FailureCollector()
    _write_features(entries, fingerprints, output, analysis, transcripts, shard, force, jobs, failures)
    failures.finish(len(entries))


def _select_analysis(preset: str | None, like: Path | None, settings: Mapping[str, Any]) -> FeatureConfig:
    if preset and like:
        raise UsageError("give --preset or --like, not both")
    if (analysis := PRESETS.get(preset or "default")) is None:
        raise UsageError(f"preset={preset!r} must be one of {', '.join(PRESETS)}")
    if like:
        with hdf5.read(like) as file:
            analysis = hdf5.read_analysis(file)
    try:
        return replace(analysis, **{name: value for name, value in settings.items() if value is not None})
    except (SepcliError, TypeError) as error:
        raise UsageError(str(error)) from error


def _write_features(
    entries: list[Entry],
    fingerprints: Mapping[str, str],
    output: Path | None,
    analysis: FeatureConfig,
    transcripts: Path | None,
    shard: Shard | None,
    force: bool,
    jobs: int,
    failures: FailureCollector,
) -> None:
    finder = TranscriptFinder(transcripts)

    def transcribe(entry: Entry, rate: int) -> Entry:
        return replace(entry, transcript=finder.find_transcript(entry, rate))

    # Labels that count samples are read again below, once the audio's own rate is known.
    transcribed = (failures.attempt(entry.id, partial(transcribe, entry, analysis.rate)) for entry in entries)
    entries = list(filter(None, transcribed))
    for problem in finder.problems:
        log.warning(f"not taken as a transcript: {problem}")
    fingerprint = compute_fingerprint(
        analysis, shard, [(e.id, e.name, e.speaker, e.transcript, fingerprints[e.id]) for e in entries]
    )
    if not force and hdf5.is_current(output, fingerprint):
        log.info(f"{output} is up to date")
        return

    writer = FeatureWriter(output, analysis, resume=not force)
    with track_progress(len(entries), "files") as advance:

        def add_entry(entry: Entry) -> tuple[Entry, float]:
            record = writer.add_entry(entry, fingerprints[entry.id], max(1, jobs // len(entries)))
            if entry.transcript and record["rate"] != analysis.rate:
                entry = transcribe(entry, record["rate"])
            advance(1)
            return entry, record["samples"] / record["rate"]

        outcomes = ordered_map(lambda e: failures.attempt(e.id, partial(add_entry, e)), entries, jobs)
        seconds_by_entry = dict(filter(None, outcomes))
    if (done := list(seconds_by_entry)) or shard:
        writer.finish(done, shard, fingerprint if len(done) == len(entries) else "", jobs)
        log.info(
            f"utterances: {len(done)}, with transcripts: {sum(bool(entry.transcript) for entry in done)}, "
            f"speakers: {len({entry.speaker for entry in done})}, "
            f"minutes: {sum(seconds_by_entry.values()) / 60:.1f}"
        )
    writer.discard_workspace()
