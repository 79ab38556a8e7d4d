"""Separation quality with default settings: python benchmarks/quality.py SPEECH WORK [SECTION ...]"""

import classical
import harness
import numpy as np
import soundfile
from conversation import READERS
from harness import create_mixtures, print_table, read_reports, read_scores, run_sepcli
from scipy import signal

from sepcli.formats.recipes import read_speaker_pairs

SPEECH, WORK = harness.get_directories()
RATE = classical.RATE
BY_PAIR = ["SI-SDR improvement, dB", "All", "Same sex", "Different sexes"]


def train_enrolled_speakers(name="enrol", audio=SPEECH / "libri/enrol"):
    return harness.train_speakers(audio, WORK, name=name)


def run_separation(name, reference, *options, command="separate"):
    run_sepcli(command, reference / "mix", *options, "--force", "-o", WORK / "out" / name)
    return WORK / "out" / name


def get_speaker_options(reference, model):
    return "--model", model, "--speakers-from", reference / "recipe.csv"


def build_row(label, result, reference):
    scores = read_scores(result, reference)
    parts = scores["mean"], *(scores["groups"]["talkers"][pair] for pair in ("same-sex", "different-sex"))
    return [label, *(part["si_sdr_improvement"] for part in parts)]


def benchmark_known():
    reference, model = create_mixtures(SPEECH, WORK, "known"), train_enrolled_speakers()
    if not (WORK / "out/oracle").exists():
        classical.run_sparse_nmf(SPEECH / "libri/enrol", reference, WORK / "out/nmf")
        classical.run_oracle_wiener(reference, WORK / "out/oracle")
    results = {
        "sparse KL-NMF": WORK / "out/nmf",
        "sepcli, speakers named": run_separation("known", reference, *get_speaker_options(reference, model)),
        "sepcli, speakers identified among 16": run_separation("identified", reference, "--model", model),
        "oracle Wiener filter": WORK / "out/oracle",
    }
    print_table(BY_PAIR, (build_row(label, result, reference) for label, result in results.items()))
    scores, true = read_reports(WORK / "out/identified"), read_speaker_pairs(reference / "recipe.csv")
    right = sum(sorted(scores[id]["speakers"]) == sorted(pair) for id, pair in true.items())
    gains = {each["id"]: each["sources"] for each in read_scores(WORK / "out/known", reference)["mixtures"]}
    unheard = [
        source["si_sdr_improvement"]
        for id, pair in true.items()
        for name, source in zip(pair, gains[id], strict=True)
        if name in READERS
    ]
    print(
        f"\nThe {len(unheard)} sources by readers whom the refiner never heard gain {np.mean(unheard):.2f} dB"
    )
    print(f"Both speakers named in {right} of {len(true)} mixtures")


def benchmark_ablation():
    reference, model = create_mixtures(SPEECH, WORK, "known"), train_enrolled_speakers()
    rows, options = [], []
    for label, more in {
        "default": [],
        "no averaging (`--effort medium`)": ["--effort", "medium"],
        "and no refiner (`--effort low`)": ["--effort", "low"],
        "and no channel or noise floor": ["--no-adapt-channel"],
        "and max in place of log-add": ["--interaction", "max"],
        "and no dynamics": ["--search", "frames"],
        "and a hard estimate": ["--estimate", "hard"],
    }.items():
        options += more
        rows.append(
            build_row(
                label,
                run_separation("ablation", reference, *get_speaker_options(reference, model), *options),
                reference,
            )
        )
    print_table(BY_PAIR, rows)


def derive_reference(name, reference, change):
    """A copy of a reference directory in which `change(sources, random)` has altered each mixture's sources."""
    for seed, path in enumerate(sorted((reference / "mix").glob("*.wav"))):
        sources = [soundfile.read(reference / part / path.name)[0] for part in ("s1", "s2")]
        one, two = change(sources, np.random.default_rng(seed))
        for part, samples in {"s1": one, "s2": two, "mix": one + two}.items():
            (WORK / name / part).mkdir(parents=True, exist_ok=True)
            soundfile.write(WORK / name / part / path.name, samples, RATE, "FLOAT")
    (WORK / name / "recipe.csv").write_bytes((reference / "recipe.csv").read_bytes())
    return WORK / name


def add_reverberation(sources, random):
    """One microphone (150 Hz to 6 kHz, with a tilt) and a room of 0.3 s whose echo is 6 dB under the direct sound."""
    band, tilt = signal.butter(2, (150, 6000), "bandpass", fs=RATE, output="sos"), random.uniform(-0.7, 0.7)
    for source in sources:
        response = random.standard_normal(4800) * np.geomspace(1, 1e-3, 4800) * (np.arange(4800) > 48)
        response = np.append(1, response / np.linalg.norm(response) / 2)
        reverberant = signal.fftconvolve(source, np.convolve(response, [1, tilt]))[: len(source)]
        yield signal.sosfilt(band, reverberant)


def benchmark_mismatched():
    reference = create_mixtures(SPEECH, WORK, "known")
    for speaker in sorted(path for path in (SPEECH / "libri/enrol").iterdir() if path.is_dir()):
        if not (path := WORK / "15s" / speaker.name / "1.wav").exists():
            path.parent.mkdir(parents=True)
            start = np.concatenate([soundfile.read(part)[0] for part in sorted(speaker.rglob("*.flac"))[:6]])
            soundfile.write(path, start[: 15 * RATE], RATE)
    room = derive_reference("room", reference, add_reverberation)
    brief = run_separation(
        "15s", reference, *get_speaker_options(reference, train_enrolled_speakers("15s", WORK / "15s"))
    )
    elsewhere = run_separation("room", room, *get_speaker_options(room, train_enrolled_speakers()))
    print_table(
        BY_PAIR,
        [build_row("15 s of enrolment", brief, reference), build_row("another room", elsewhere, room)],
    )


def benchmark_strangers():
    reference = create_mixtures(SPEECH, WORK, "unseen")
    print_table(
        BY_PAIR, [build_row("strangers, built-in model", run_separation("unseen", reference), reference)]
    )


def benchmark_alone():
    rows = []
    for name in ("known", "unseen"):
        reference = derive_reference(
            f"{name}-alone", create_mixtures(SPEECH, WORK, name), lambda x, _: (x[0], 0 * x[1])
        )
        result = run_separation(
            "alone-" + name,
            reference,
            *(get_speaker_options(reference, train_enrolled_speakers()) if name == "known" else ()),
        )
        power = np.array(
            [[soundfile.read(path)[0].var() for path in sorted(result.glob(f"s{n}/*.wav"))] for n in (1, 2)]
        )
        rows.append([name, f"{(power[1] <= 1e-3 * power[0]).sum()} of {power.shape[1]}"])
    print_table(["One talker, 5 s", "Other track 30 dB down or more"], rows)


def benchmark_digits():
    reference, audio = create_mixtures(SPEECH, WORK, "digits"), SPEECH / "an4/wav/an4_clstk"
    run_sepcli("featurize", audio, "-o", WORK / "an4.h5")
    run_sepcli("train-si", WORK / "an4.h5", "-o", WORK / "an4-si.h5")
    run_sepcli("train-sd", WORK / "an4.h5", "--model", WORK / "an4-si.h5", "-o", WORK / "an4-sd.h5")
    run_sepcli("eigenvoice", WORK / "an4-sd.h5", "-o", WORK / "an4-ev.h5")
    sexes = "--model", harness.enrol_sexes(SPEECH, WORK), "--speakers", "f,m"
    results = {
        "`algonquin`, a model for each sex": run_separation("sexes", reference, *sexes, command="algonquin"),
        "`separate`, eigenvoices": run_separation("eigenvoices", reference, "--model", WORK / "an4-ev.h5"),
    }
    means = {label: read_scores(result, reference)["mean"] for label, result in results.items()}
    rows = ([label, mean["snr_gain"], mean["si_sdr_improvement"]] for label, mean in means.items())
    print_table(["dB", "SNR gain", "SI-SDR improvement"], rows)


if __name__ == "__main__":
    harness.run(
        benchmark_known,
        benchmark_ablation,
        benchmark_mismatched,
        benchmark_strangers,
        benchmark_alone,
        benchmark_digits,
    )
