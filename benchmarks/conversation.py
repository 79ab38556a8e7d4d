"""Conversations and lone speakers that no shipped model has heard: python benchmarks/conversation.py SPEECH WORK"""

from itertools import combinations, pairwise
from statistics import mean

import numpy as np
import soundfile
from harness import get_directories, print_table, read_reports, read_scores, run_sepcli

from sepcli.formats.rttm import format_rttm, read_rttm
from sepcli.models.labels import Span

READERS = {"19": "F", "226": "F", "118": "M", "163": "M"}
LENGTH = 300
SLOPPINESS = 0.5


def create_conversation(speech, work, pair):
    """The reference directory of a conversation between two readers."""
    name = "-".join(pair)
    corpus, reference = work / f"talk-corpus-{name}", work / f"talk-{name}"
    corpus.mkdir(exist_ok=True)
    for reader in pair:
        (corpus / reader).unlink(missing_ok=True)
        (corpus / reader).symlink_to(speech / "libri/enrol" / reader)
    run_sepcli("mix", corpus, "--conversation", "--length", LENGTH, "--seed", "".join(pair), "-o", reference)
    return reference


def perturb_turns(reference):
    """Turns as a plain diariser gives them: no overlaps, and each change near the middle of the true overlap."""
    ((id, turns),) = read_rttm(reference / "turns.rttm").items()
    random = np.random.default_rng(0)
    changes = [(a.end + b.start) / 2 + random.uniform(-SLOPPINESS, SLOPPINESS) for a, b in pairwise(turns)]
    spans = (
        Span(*times, turn.label) for times, turn in zip(pairwise([0, *changes, LENGTH]), turns, strict=True)
    )
    (reference / "sloppy.rttm").write_text(format_rttm(id, spans))
    return reference / "sloppy.rttm"


def benchmark_conversations(speech, work):
    rows = []
    for pair in combinations(READERS, 2):
        reference, inside, whole = create_conversation(speech, work, pair), [], []
        options = {"turns": reference / "turns.rttm", "sloppy": perturb_turns(reference), "blind": None}
        for name, turns in options.items():
            result = work / f"{reference.name}-{name}"
            run_sepcli("separate", reference / "mix", *(["--turns", turns] if turns else []), "-o", result)
            inside.append(read_scores(result, reference, "--overlaps")["mean"]["si_sdr_improvement"])
            whole.append(read_scores(result, reference)["mean"]["si_sdr"])
        rows.append(
            [" and ".join(f"{reader} ({READERS[reader]})" for reader in pair), *inside, whole[0], whole[2]]
        )
    rows.append(["mean", *(mean(column) for column in list(zip(*rows, strict=True))[1:])])
    inside = ["Overlaps: true turns", "sloppy turns", "nothing given"]
    print_table(["Readers", *inside, "Whole: true turns", "nothing given"], rows)


def benchmark_single_speakers(speech, work):
    rows = []
    for seconds in (20, 60, 240):
        inputs, result = work / f"talk-alone-{seconds}", work / f"talk-alone-{seconds}-out"
        inputs.mkdir(exist_ok=True)
        for reader in READERS:
            parts = [
                soundfile.read(path) for path in sorted((speech / "libri/enrol" / reader).rglob("*.flac"))
            ]
            rate = parts[0][1]
            samples = np.concatenate([part for part, _ in parts])[: seconds * rate]
            soundfile.write(inputs / f"{reader}.wav", samples, rate)
        run_sepcli("separate", inputs, "-o", result)
        ratios = []
        for reader in READERS:
            quiet, loud = sorted(soundfile.read(result / n / f"{reader}.wav")[0].var() for n in ("s1", "s2"))
            ratios.append(quiet / loud)
        worst = f"{-10 * np.log10(max(ratios)):.1f} dB down" if max(ratios) else "silent"
        warned = sum("warnings" in report for report in read_reports(result).values())
        rows.append(
            [f"{seconds} s", f"{sum(ratio < 1e-3 for ratio in ratios)} of {len(ratios)}", worst, warned]
        )
    print_table(["One talker", "Other track 30 dB down", "At worst", "Warnings"], rows)


if __name__ == "__main__":
    benchmark_conversations(*get_directories())
    benchmark_single_speakers(*get_directories())
