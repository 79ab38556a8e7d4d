"""Time `sepcli score` beside mir_eval, fast_bss_eval and pystoi on known.csv, and show that they agree.

    python benchmarks/scoring.py SPEECH WORK

Ours is the whole command, start-up included. The peers run in this process, after their imports and one call
to warm up. All read the same files, score the tracks under the best order and the mixture too, and may use
every core. The tracks are those of `separate` with the built-in model.
"""

import time
import warnings
from functools import partial

import fast_bss_eval
import harness
import numpy as np
import pystoi
import soundfile
from mir_eval.separation import bss_eval_sources

BSS_EVAL, EVERYTHING = "sdr,sir,sar", "si_sdr,snr,sdr,sir,sar,stoi"


def compute_sdr_improvement(bss_eval, with_stoi, result, reference, name):
    sources, tracks = (
        np.array([soundfile.read(directory / track / name)[0] for track in ("s1", "s2")])
        for directory in (reference, result)
    )
    mixture, rate = soundfile.read(reference / "mix" / name)
    sdr, _, _, order = bss_eval(sources, tracks, compute_permutation=True)
    with np.errstate(divide="ignore"):  # the mixture has no artefacts
        before = bss_eval(
            sources, np.array([mixture, mixture]), compute_permutation=bss_eval is not bss_eval_sources
        )
    for source, track in zip(sources, tracks[order], strict=True) if with_stoi else ():
        pystoi.stoi(source, track, rate)
        pystoi.stoi(source, mixture, rate)
    return sdr - before[0]


def run_peer(score, names):
    """Seconds, core-seconds and the mean SDR improvement."""
    score(names[0])
    seconds, core_seconds = time.perf_counter(), time.process_time()
    mean = np.mean([score(name) for name in names])
    return time.perf_counter() - seconds, time.process_time() - core_seconds, mean


def main():
    speech, work = harness.get_directories()
    warnings.simplefilter("ignore", FutureWarning)  # mir_eval.separation is deprecated
    reference, result = harness.create_mixtures(speech, work, "known"), work / "scoring-out"
    harness.run_sepcli("separate", reference / "mix", "--effort=low", "--rounds", 0, "-o", result)
    names = sorted(path.name for path in (reference / "mix").glob("*.wav"))
    fast = partial(fast_bss_eval.bss_eval_sources, clamp_db=100)
    contests = {
        BSS_EVAL: {
            "mir_eval": bss_eval_sources,
            "fast_bss_eval": fast,
            "fast_bss_eval, approximate (10 CG steps)": partial(fast, use_cg_iter=10),
        },
        EVERYTHING: {"fast_bss_eval and pystoi": fast},
    }
    rows = []
    for measures, peers in contests.items():
        mean = harness.read_scores(result, reference, measures=measures)["mean"]["sdr_improvement"]
        ours = harness.run_sepcli("score", result, "-r", reference, "--measures", measures, "-o", "/dev/null")
        scores = {"`sepcli score`": (*ours[:2], mean)}
        for label, bss_eval in peers.items():
            scores[label] = run_peer(
                partial(compute_sdr_improvement, bss_eval, measures == EVERYTHING, result, reference), names
            )
        rows += [
            (measures, label, seconds, core_seconds, seconds / ours.seconds, f"{mean:.4f}")
            for label, (seconds, core_seconds, mean) in scores.items()
        ]
    harness.print_table(["Measures", "Program", "Seconds", "Core-seconds", "Times ours", "SDRi (dB)"], rows)


if __name__ == "__main__":
    main()
