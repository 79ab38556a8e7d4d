"""Speech in noise, beside the noisereduce package: python benchmarks/noise.py SPEECH WORK

The speech is libri/test-unseen, or libri/test-known for enrolled speakers. Of each noise's ten clips, the first five
train its model and the last five are mixed. Only the speech is scored.
"""

import shutil
from statistics import mean

import harness
import noisereduce
import soundfile
from harness import print_table, read_scores, run_sepcli

from sepcli.formats.recipes import read_speaker_pairs

SPEECH, WORK = harness.get_directories()
TRAINING_CLIPS, MIXTURES, RATIOS = 5, 48, ("0", "5")


def split_noises():
    for kind in sorted(path for path in (SPEECH / "noise").iterdir() if path.is_dir()):
        for n, clip in enumerate(sorted(kind.glob("*.ogg"))):
            link = WORK / ("noise-train" if n < TRAINING_CLIPS else "noise-test") / kind.name / clip.name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.exists():
                link.symlink_to(clip)


def create_noisy_mixtures(speakers):
    reference, draw = WORK / f"noisy-{speakers}", ("-n", MIXTURES, "--ratios", ",".join(RATIOS))
    run_sepcli(
        "mix", SPEECH / f"libri/test-{speakers}", "--with", WORK / "noise-test", *draw, "-o", reference
    )
    return reference


def run_noisereduce(reference, stationary):
    result = WORK / f"out/noisereduce-{stationary}"
    shutil.rmtree(result, ignore_errors=True)
    for path in (reference / "mix").iterdir():
        samples, rate = soundfile.read(path)
        voice = noisereduce.reduce_noise(samples, rate, stationary=stationary)
        for track, part in (("s1", voice), ("s2", samples - voice)):
            (result / track).mkdir(parents=True, exist_ok=True)
            soundfile.write(result / track / path.name, part, rate, "FLOAT")
    return result


def run_algonquin(reference, model, names):
    """`names(speaker, noise)` says what `algonquin` is told of each mixture."""
    rows = ((id, *names(*pair)) for id, pair in read_speaker_pairs(reference / "recipe.csv").items())
    listed, result = WORK / "noisy.csv", WORK / "out/noisy"
    listed.write_text("\n".join(["mixture_ID,speaker_1_ID,speaker_2_ID", *map(",".join, rows)]))
    run_sepcli("algonquin", reference / "mix", "--model", model, "--speakers-from", listed, "-o", result)
    return result


def build_row(label, result, reference):
    scores = read_scores(result, reference, "--keep-order")["mixtures"]
    return label, *(
        mean(
            each["sources"][0]["si_sdr_improvement"]
            for each in scores
            if each["conditions"]["ratio_db"] == ratio
        )
        for ratio in RATIOS
    )


def main():
    split_noises()
    features, model = WORK / "noises.h5", WORK / "noises-sd.h5"
    run_sepcli("featurize", WORK / "noise-train", "-o", features)
    run_sepcli("train-sd", features, harness.train_speakers(SPEECH / "libri/enrol", WORK), "-o", model)
    unseen, known = create_noisy_mixtures("unseen"), create_noisy_mixtures("known")
    rows = [
        build_row("noisereduce, default", run_noisereduce(unseen, False), unseen),
        build_row("noisereduce, stationary", run_noisereduce(unseen, True), unseen),
    ]
    for label, reference, names in (
        ("a stranger, noise estimated", unseen, lambda _, __: ("other", "noise")),
        ("a stranger, noise trained", unseen, lambda _, noise: ("other", noise)),
        ("enrolled, noise estimated", known, lambda speaker, _: (speaker, "noise")),
        ("enrolled, noise trained", known, lambda speaker, noise: (speaker, noise)),
    ):
        rows.append(build_row(label, run_algonquin(reference, model, names), reference))
    print_table(["SI-SDR improvement, dB", *(f"At {ratio} dB" for ratio in RATIOS)], rows)


if __name__ == "__main__":
    main()
