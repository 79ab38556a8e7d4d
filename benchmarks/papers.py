"""Each paper's own settings, and the challenge's grammar: python benchmarks/papers.py SPEECH WORK [SECTION ...]"""

import h5py
import harness
import numpy as np
import soundfile
from harness import create_mixtures, print_table, read_scores, run_sepcli

from sepcli.features.bands import compute_log_power
from sepcli.storage import hdf5

SPEECH, WORK = harness.get_directories()
AN4 = SPEECH / "an4"
EXACT_MIXTURES = 4


def train_paper_models():
    """Algonquin's two models, and digits.csv at its sample rate."""
    features, si, sexes = (WORK / f"algonquin-{name}.h5" for name in ("features", "si", "sexes"))
    run_sepcli(
        "featurize", AN4 / "wav/an4_clstk", "--preset", "algonquin", "--group-by", "sex", "-o", features
    )
    run_sepcli("train-si", features, "-o", si)
    run_sepcli("train-sd", features, "--model", si, "-o", sexes)
    run_sepcli(
        "mix", SPEECH / "mixtures/digits.csv", "--root", SPEECH, "--rate", 8000, "-o", WORK / "digits-8k"
    )
    return ("--model", sexes, "--speakers", "f,m"), WORK / "digits-8k"


def measure_calibration(result, reference):
    """Of the bins in which a source is the quieter, the share within one posterior standard deviation."""
    within = []
    for path in (result / "frames").iterdir():
        with h5py.File(path) as file:
            sources = (
                soundfile.read(reference / s / f"{path.stem}.wav", dtype="float32") for s in ("s1", "s2")
            )
            true = np.array([compute_log_power(*source, hdf5.read_analysis(file)) for source in sources])
            close = np.square(true - file["posterior_mean"][:]) <= file["posterior_variance"][:]
        within.append(close[true < true[::-1]])
    return f"{np.concatenate(within).mean():.0%}"


def benchmark_algonquin():
    paper, narrow = train_paper_models()
    wide, result, rows = create_mixtures(SPEECH, WORK, "digits"), WORK / "out/algonquin", []
    for label, reference, options in (
        ("the paper's settings, 8 kHz", narrow, paper),
        ("with `--learn-psi`", narrow, (*paper, "--learn-psi", WORK / "algonquin-features.h5")),
        ("the paper's settings, 16 kHz", wide, paper),
        (
            "default settings, 16 kHz",
            wide,
            ("--model", harness.enrol_sexes(SPEECH, WORK), "--speakers", "f,m"),
        ),
    ):
        run_sepcli("algonquin", reference / "mix", *options, "-o", result)
        scores = read_scores(result, reference, "--keep-order")
        gains = (
            part["snr_gain"] for part in (scores["mean"], *map(scores["groups"]["source_sex"].get, "FM"))
        )
        rows.append(
            [label, *gains, scores["mean"]["si_sdr_improvement"], measure_calibration(result, reference)]
        )
    print_table(
        ["`algonquin`", "SNR gain", "Women", "Men", "SI-SDR improvement", "Within one deviation"],
        rows,
    )


def benchmark_pruning():
    """The exact mode is too slow for every mixture."""
    paper, reference = train_paper_models()
    some, result = sorted((reference / "mix").iterdir())[:EXACT_MIXTURES], WORK / "out/pruning"
    seconds = sum(soundfile.info(path).duration for path in some)
    scores = {}
    for label, options in {
        "1 of 1 × 1": ("--candidates", 1),
        "4 of 8 × 8": ("--candidates", 8, "--pairs", 4),
        "16 of 16 × 16": ("--candidates", 16, "--pairs", 16),
        "128 of 64 × 64, the default": (),
        "2,048 of 256 × 256": ("--candidates", 256, "--pairs", 2048),
        "all 262,144, `--exact`": ("--exact",),
    }.items():
        cost = run_sepcli("algonquin", *some, *paper, *options, "--force", "-o", result)
        scores[label] = (
            read_scores(result, reference, "--partial", "--keep-order")["mean"]["snr_gain"],
            cost.seconds,
        )
    exact = max(time for _, time in scores.values())
    rows = ([label, gain, time, round(exact / time)] for label, (gain, time) in scores.items())
    print_table(
        ["Pairs linearised", "SNR gain", f"Seconds for {seconds:.1f} s of audio", "Times faster"], rows
    )


def benchmark_weiss():
    features, si, sd, ev = (WORK / f"weiss-{name}.h5" for name in ("features", "si", "sd", "ev"))
    labels = "--transcripts", AN4 / "etc/an4_train.transcription"
    run_sepcli("featurize", AN4 / "wav/an4_clstk", "--preset", "weiss", *labels, "-o", features)
    run_sepcli("train-si", features, "--lexicon", AN4 / "etc/an4.dic", "-o", si)
    run_sepcli("train-sd", features, "--model", si, "-o", sd)
    run_sepcli("eigenvoice", sd, "-o", ev)
    reference, rows = create_mixtures(SPEECH, WORK, "digits"), []
    for label, model in {"speaker-independent": si, "adapted": ev}.items():
        run_sepcli("separate", reference / "mix", "--model", model, "-o", WORK / "out" / model.stem)
        rows.append([label, read_scores(WORK / "out" / model.stem, reference)["mean"]["si_sdr_improvement"]])
    print_table(["`--preset weiss`", "SI-SDR improvement"], rows)


def benchmark_grammar():
    features, words, result = WORK / "grid-features.h5", WORK / "grid-words.h5", WORK / "out/grid"
    run_sepcli("featurize", SPEECH / "grid/train", "-o", features)
    run_sepcli("train-si", features, "--topology", "words", "-o", words)
    reference, task = create_mixtures(SPEECH, WORK, "grid"), ("--grammar", SPEECH / "grid/grid.jsgf")
    cost = run_sepcli("separate", reference / "mix", "--model", words, *task, "--force", "-o", result)
    sphinx, rows = ("--recogniser", "pocketsphinx", *task), []
    for label, tracks, options in (
        ("the joint search's transcripts", result, ()),
        ("pocketsphinx on our tracks", result, sphinx),
        ("pocketsphinx on the mixture", "--unseparated", sphinx),
        ("pocketsphinx on the clean sources", reference, sphinx),
    ):
        scores = read_scores(tracks, reference, *options)
        ratios = sorted(scores["groups"]["ratio_db"], key=float, reverse=True)
        parts = scores["mean"], *map(scores["groups"]["ratio_db"].get, ratios)
        rows.append([label, *(f"{100 * part['keyword_accuracy']:.1f}" for part in parts)])
    print_table(["Letters and digits, %", "All", *(f"{ratio} dB" for ratio in ratios)], rows)
    seconds = sum(soundfile.info(path).duration for path in (reference / "mix").iterdir())
    gain = read_scores(result, reference)["mean"]["si_sdr_improvement"]
    print(f"\n{seconds:.0f} s of audio in {cost.seconds:.0f} s; SI-SDR improvement {gain:.2f} dB")


if __name__ == "__main__":
    harness.run(benchmark_algonquin, benchmark_pruning, benchmark_weiss, benchmark_grammar)
