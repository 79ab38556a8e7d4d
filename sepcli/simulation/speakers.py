"""A corpus grouped by speaker."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sepcli.corpus import corpus, groups
from sepcli.corpus.entry import Entry, check_speakers
from sepcli.errors import SepcliError
from sepcli.formats.recipes import normalize_sex
from sepcli.runtime.reporting import log


@dataclass(frozen=True, eq=False)
class Speaker:
    """A speaker's recordings. `sex` is empty if it is unknown."""

    name: str
    sex: str
    entries: Sequence[Entry]

    @cached_property
    def durations(self) -> list[float]:
        return [entry.estimate_duration() for entry in self.entries]


def read_speakers(
    inputs: Sequence[Path], options: corpus.CorpusOptions, sexes: str | None, *, check_layout: bool = True
) -> list[Speaker]:
    """The speakers in order of name. `sexes` is a value of `--group-by`; without it the corpus may give them."""
    entries = corpus.check_utterance_ids(corpus.find_entries(inputs, options))
    if check_layout:
        check_speakers(entries)
    entries_by_speaker = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.id):
        if entry.is_unreadable:
            log.warning(f"{entry.path}: cannot be read, so nothing is drawn from it")
        else:
            entries_by_speaker[entry.speaker].append(entry)
    first_entries = [entries_by_speaker[name][0] for name in sorted(entries_by_speaker)]
    if sexes:
        labels = [entry.speaker for entry in groups.group_entries(first_entries, sexes, inputs)]
    else:
        try:
            labels = groups.find_sexes(first_entries, inputs)
        except SepcliError:
            labels = [""] * len(first_entries)
    return [
        Speaker(entry.speaker, normalize_sex(label), entries_by_speaker[entry.speaker])
        for entry, label in zip(first_entries, labels, strict=True)
    ]
