"""One recording of a corpus, before its audio is read."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from sepcli.errors import SepcliError
from sepcli.features.recording import Recording
from sepcli.models.labels import Transcript


@dataclass(frozen=True, eq=False)
class Entry:
    """Errors in the audio are raised by `open`, so that the other entries can still be processed."""

    id: str
    """As an utterance. It includes the speaker, so `ann/01.wav` and `bob/01.wav` differ."""
    name: str
    """As a result: the path below the input directory, or an input file's name, without the extension."""
    speaker: str
    path: Path
    """The file that holds the audio."""
    open: Callable[[], Recording]
    read_duration: Callable[[], float]
    compute_fingerprint: Callable[[], str]
    """Changes whenever the audio may have."""
    transcript: Transcript | None = None
    container: Path | None = None
    """The `wav.scp` or feature file that defines it by `id`, where no audio file holds exactly this entry."""
    is_unreadable: bool = False
    """It stands for a subdirectory or special file that could not be read, and `open` raises the cause."""
    speaker_ambiguity: str = ""
    """The error for commands that depend on `speaker`, if the directory layout does not determine it."""

    def estimate_duration(self) -> float:
        """Seconds, from a header or a table; 0 for a bad file."""
        try:
            seconds = self.read_duration()
        except SepcliError:
            return 0.0
        return seconds if math.isfinite(seconds) else 0.0


def check_speakers(entries: Iterable[Entry]) -> None:
    """Raise if the speaker of any entry is only a guess."""
    for entry in entries:
        if entry.speaker_ambiguity:
            raise SepcliError(entry.speaker_ambiguity)


def check_unique(ids: Iterable[tuple[str, object]]) -> None:
    """Refuse two inputs with one id, among pairs of an id and the file that it comes from."""
    seen: dict[str, object] = {}
    for id, source in ids:
        if id in seen:
            raise SepcliError(
                f"{seen[id]} and {source} both have the id {id}; "
                "rename one, leave one out, or give their parent directory"
            )
        seen[id] = source
