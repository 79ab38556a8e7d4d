"""Sample mixtures from a corpus: pairs of utterances, the 2006 challenge's, and conversations."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from random import Random

from sepcli.corpus.entry import Entry
from sepcli.errors import SepcliError
from sepcli.formats.recipes import Mixture, Source
from sepcli.metrics.summary import TALKER_CONDITIONS, classify_speaker_pair
from sepcli.models.labels import Span
from sepcli.runtime.reporting import log
from sepcli.simulation.speakers import Speaker
from sepcli.simulation.specs import MixtureSpec, get_relative_path

MAX_ATTEMPTS = 2000
"""Rejected duplicates in a row after which a ratio and talker condition count as exhausted."""
CHALLENGE_RATIOS_DB = (6.0, 3.0, 0.0, -3.0, -6.0, -9.0)
GRID_SEXES = {
    f"s{n}": "F" if n in (4, 7, 11, 15, 16, 18, 20, 21, 22, 23, 24, 25, 29, 31, 33, 34) else "M"
    for n in range(1, 35)
}
_GRID_NAME = re.compile(r"[blps][bgrw][abiw][a-z][z1-9][anps]")
_GRID_WORDS: Sequence[dict[str, str]] = (
    {"b": "bin", "l": "lay", "p": "place", "s": "set"},
    {"b": "blue", "g": "green", "r": "red", "w": "white"},
    {"a": "at", "b": "by", "i": "in", "w": "with"},
    {},
    dict(
        zip(
            "z123456789",
            ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"],
            strict=True,
        )
    ),
    {"a": "again", "n": "now", "p": "please", "s": "soon"},
)


@dataclass(frozen=True)
class Sampler:
    """Mixture n takes ratio n, and the next talker condition after each cycle through the ratios."""

    count: int
    ratios_db: Sequence[float]
    conditions: Sequence[str]
    """From `TALKER_CONDITIONS`, or `any` for any two different speakers."""
    seed: int = 0
    root: Path | None = None
    """The recipe's paths start here."""
    allow_fewer: bool = False
    """Whether a corpus with fewer than `count` distinct mixtures gives those, instead of an error."""

    def sample_mixtures(
        self, prefix: str, sample_spec: Callable[[Random, Mixture, str], MixtureSpec]
    ) -> list[MixtureSpec]:
        """Distinct mixtures. Each has its own generator, so a larger count keeps the earlier mixtures."""
        specs: dict[Hashable, MixtureSpec] = {}
        exhausted_cells = set()
        for index in range(self.count):
            cycle, ratio_index = divmod(index, len(self.ratios_db))
            ratio_db, condition = cell = (
                self.ratios_db[ratio_index],
                self.conditions[cycle % len(self.conditions)],
            )
            template, random = (
                Mixture(f"{prefix}-{index:03d}", ratio_db=ratio_db),
                Random(f"{self.seed}/{index}"),
            )
            for _ in range(0 if cell in exhausted_cells else MAX_ATTEMPTS):
                spec = sample_spec(random, template, condition)
                if specs.setdefault(_get_audio_key(spec, ratio_db), spec) is spec:
                    break
            else:
                exhausted_cells.add(cell)
                if not self.allow_fewer:
                    raise SepcliError(
                        f"the corpus gives only {index} distinct mixtures, not --count {self.count}; "
                        "lower it, or add --ratios or recordings"
                    )
        if len(specs) < self.count:
            log.info(f"the corpus gives only {len(specs)} distinct mixtures")
        return list(specs.values())

    def create_source(self, speaker: Speaker, entry: Entry) -> Source:
        path = entry.container or entry.path
        return Source(
            get_relative_path(path, self.root) if self.root else str(path),
            speaker=speaker.name,
            sex=speaker.sex,
            utterance=entry.id if entry.container else "",
        )


def _get_audio_key(spec: MixtureSpec, ratio_db: float) -> Hashable:
    """Equal for equal audio: A + B at -3 dB is B + A at +3 dB."""
    if spec.turns:
        return spec.mixture.id
    first, second = ((entry.path, entry.id if entry.container else "") for (entry,) in spec.audio)
    return frozenset([(first, ratio_db), (second, -ratio_db)])


def _matches_condition(condition: str, first: Speaker, second: Speaker) -> bool:
    if first is second:
        return condition == "same-talker" and len(first.entries) > 1
    return condition in ("any", classify_speaker_pair([], [first.sex, second.sex]))


def list_possible_conditions(speakers: Sequence[Speaker]) -> list[str]:
    """The talker conditions that `speakers` can fill."""
    return [
        name
        for name in TALKER_CONDITIONS
        if any(_matches_condition(name, a, b) for a in speakers for b in speakers)
    ]


def _sample_speaker_pair(
    random: Random, first_speakers: Sequence[Speaker], second_speakers: Sequence[Speaker], condition: str
) -> tuple[Speaker, Speaker]:
    for first in random.sample(first_speakers, len(first_speakers)):
        if partners := [second for second in second_speakers if _matches_condition(condition, first, second)]:
            return first, random.choice(partners)
    if condition == "any":
        raise SepcliError(
            "the corpus has only one speaker; give a directory for each, or --pairs same-talker"
        )
    unknown = condition != "same-talker" and not all(
        speaker.sex for speaker in (*first_speakers, *second_speakers)
    )
    raise SepcliError(
        f"the corpus has no {condition} pair" + ("; give the speakers' --sexes" if unknown else "")
    )


def sample_pairs(
    sampler: Sampler, speakers: Sequence[Speaker], others: Sequence[Speaker] = ()
) -> list[MixtureSpec]:
    """Two different utterances each. The second is from `others`, such as noises, if there are any."""

    def sample_spec(random: Random, template: Mixture, condition: str) -> MixtureSpec:
        first, second = _sample_speaker_pair(random, speakers, others or speakers, condition)
        a, b = (
            random.sample(first.entries, 2)
            if first is second
            else (random.choice(v.entries) for v in (first, second))
        )
        return MixtureSpec(
            replace(template, sources=(sampler.create_source(first, a), sampler.create_source(second, b))),
            [[a], [b]],
        )

    return sampler.sample_mixtures("mix", sample_spec)


def _get_grid_code(entry: Entry) -> str:
    """A GRID file's name spells its sentence: `bwaf2n` is "bin white at f two now"."""
    code = entry.name[-6:].lower()
    return code if _GRID_NAME.fullmatch(code) else ""


def select_grid_speakers(speakers: Sequence[Speaker]) -> list[Speaker]:
    """`speakers` with only their GRID sentences, and with the sexes of that corpus's speakers."""
    grid_speakers = [
        Speaker(
            speaker.name,
            speaker.sex or GRID_SEXES.get(speaker.name.lower(), ""),
            list(filter(_get_grid_code, speaker.entries)),
        )
        for speaker in speakers
    ]
    if not any(speaker.entries for speaker in grid_speakers):
        raise SepcliError("--challenge needs the GRID corpus, whose files have names such as s1/bwaf2n.wav")
    return [speaker for speaker in grid_speakers if speaker.entries]


def sample_challenge(sampler: Sampler, speakers: Sequence[Speaker]) -> list[MixtureSpec]:
    """Only the first source says "white", and the second has another letter and another digit."""
    codes = {speaker: [(entry, _get_grid_code(entry)) for entry in speaker.entries] for speaker in speakers}
    targets = {
        speaker: [(entry, code) for entry, code in codes[speaker] if code[1] == "w"] for speaker in speakers
    }
    if not any(targets.values()):
        raise SepcliError('no sentence of the corpus says "white", so the challenge has no target')

    def create_source(speaker: Speaker, entry: Entry) -> Source:
        words = [
            names.get(letter, letter)
            for names, letter in zip(_GRID_WORDS, _get_grid_code(entry), strict=True)
        ]
        return replace(sampler.create_source(speaker, entry), transcript=" ".join(words))

    def sample_spec(random: Random, template: Mixture, condition: str) -> MixtureSpec:
        first, second = _sample_speaker_pair(
            random, [speaker for speaker in speakers if targets[speaker]], speakers, condition
        )
        a, target_code = random.choice(targets[first])
        maskers = [
            entry for entry, code in codes[second] if all(code[i] != target_code[i] for i in (1, 3, 4))
        ]
        if not maskers:
            raise SepcliError(
                f"{second.name} has no sentence with another colour, letter and digit than {a.path}"
            )
        b = random.choice(maskers)
        return MixtureSpec(
            replace(template, sources=(create_source(first, a), create_source(second, b))),
            [[a], [b]],
            pad=True,
        )

    return sampler.sample_mixtures("challenge", sample_spec)


@dataclass(frozen=True)
class TurnTiming:
    """A conversation's length, and the ranges of its turns and overlaps, in seconds."""

    length: float
    turn: Sequence[float]
    overlap: Sequence[float]

    def sample_turns(self, random: Random) -> list[tuple[float, float]]:
        """Turns, in whole milliseconds, for two speakers in alternation. The last is cut at the end."""
        turns, start = [], 0.0
        while (end := round(start + random.uniform(min(self.turn), max(self.turn)), 3)) < self.length:
            turns.append((start, end))
            start = round(end - random.uniform(min(self.overlap), max(self.overlap)), 3)
        return [*turns, (start, self.length)]


def sample_conversations(
    sampler: Sampler, speakers: Sequence[Speaker], timing: TurnTiming
) -> list[MixtureSpec]:
    """Each speaker's recordings continue through their turns, from a random one, and none is repeated."""

    def sample_spec(random: Random, template: Mixture, condition: str) -> MixtureSpec:
        times = timing.sample_turns(random)
        required_s = max(sum(end - start for start, end in times[n::2]) for n in (0, 1))
        eligible = [speaker for speaker in speakers if sum(speaker.durations) >= required_s]
        if len(eligible) < 2:
            raise SepcliError(
                f"a conversation of {timing.length:g} s needs two speakers with {required_s:.0f} s of audio each; "
                "give a shorter --length or a larger corpus"
            )
        pair = _sample_speaker_pair(random, eligible, eligible, condition)
        sources = tuple(Source("", None, speaker.name, speaker.sex) for speaker in pair)
        turns = [Span(start, end, pair[n % 2].name) for n, (start, end) in enumerate(times)]
        return MixtureSpec(
            replace(template, sources=sources),
            [_sample_entries(random, speaker, required_s) for speaker in pair],
            turns=turns,
        )

    return sampler.sample_mixtures("conversation", sample_spec)


def _sample_entries(random: Random, speaker: Speaker, required_s: float) -> list[Entry]:
    first = random.randrange(len(speaker.entries))
    order = [n for n in (*range(first, len(speaker.entries)), *range(first)) if speaker.durations[n]]
    start_times = accumulate((speaker.durations[n] for n in order), initial=0.0)
    return [speaker.entries[n] for n, start in zip(order, start_times, strict=False) if start < required_s]
