"""Time `featurize`, `train-si` and `train-sd` on libri/enrol, and one EM step beside hmmlearn and scikit-learn.

    python benchmarks/training.py SPEECH WORK

Our steps are whole commands, start-up included, on all the audio. A peer's is its `fit` alone, from given
parameters, on the first frames, as they are held in memory. All have 512 diagonal Gaussians and every core.
"""

import time
import warnings

import harness

GAUSSIANS = 512
PEER_FRAMES = {"hmmlearn": 4000, "scikit-learn": 60_000}


def time_peer(name, features):
    # Imported late, since a command's peak memory counts from that of the process that starts it.
    import h5py
    import numpy as np
    from hmmlearn.hmm import GaussianHMM
    from sklearn.mixture import GaussianMixture

    with h5py.File(features) as file:
        frames = file["log_power"][: PEER_FRAMES[name]]
    means, even = frames[:: len(frames) // GAUSSIANS][:GAUSSIANS], np.full(GAUSSIANS, 1 / GAUSSIANS)
    variances = np.full_like(means, 2.5)

    def time_fit(model):
        start = time.perf_counter()
        model.fit(frames)
        return time.perf_counter() - start

    if name == "hmmlearn":
        model = GaussianHMM(GAUSSIANS, "diag", n_iter=1, init_params="", implementation="scaling")
        model.means_, model.covars_ = means, variances * 10  # narrower ones make its scaling underflow
        model.startprob_, model.transmat_ = even, np.tile(even, (GAUSSIANS, 1))
        return time_fit(model)
    options = {"weights_init": even, "means_init": means, "precisions_init": 1 / variances, "reg_covar": 0.05}
    # A fit ends with one more E-step, so steps are timed as the difference between two fits.
    one, three = (
        time_fit(GaussianMixture(GAUSSIANS, covariance_type="diag", max_iter=steps, tol=0, **options))
        for steps in (1, 3)
    )
    return (three - one) / 2


def main():
    speech, work = harness.get_directories()
    features, si, sd, stepped = (work / f"training-{name}.h5" for name in ("feats", "si", "sd", "step"))
    harness.run_sepcli("featurize", next((speech / "libri/enrol").rglob("*.flac")), "-o", features)
    harness.run_sepcli("train-si", features, "--force", "-o", si)  # compiles the kernels
    costs = {
        "featurize": harness.run_sepcli("featurize", speech / "libri/enrol", "--force", "-o", features),
        "train-si": harness.run_sepcli("train-si", features, "--force", "-o", si),
        "train-sd": harness.run_sepcli("train-sd", features, "--model", si, "--force", "-o", sd),
    }
    seconds, core_seconds, megabytes = zip(*costs.values(), strict=True)
    rows = {f"`{name}`": cost for name, cost in costs.items()}
    rows["together"] = sum(seconds), sum(core_seconds), max(megabytes)
    summary = harness.inspect_file(features)
    harness.print_table(
        ["Stage", "Seconds", "Core-seconds", "Peak MB", "Times faster than real time"],
        [
            (name, *cost[:2], round(cost[2]), round(summary["seconds"] / cost[0]))
            for name, cost in rows.items()
        ],
    )

    ours = {
        topology: harness.run_sepcli(
            "train-si", features, "--topology", topology, "--steps", 1, "--force", "-o", stepped
        )
        for topology in ("learned", "mixture")
    }
    warnings.simplefilter("ignore")  # a few steps do not converge
    hour, rows = 3_600_000 / summary["hop_ms"], []
    for topology, name in (("learned", "hmmlearn"), ("mixture", "scikit-learn")):
        own = ours[topology].seconds * 3600 / summary["seconds"]
        other = time_peer(name, features) * hour / PEER_FRAMES[name]
        rows.append((f"`{topology}`", own, name, other, other / own))
    harness.print_table(
        ["Topology", "Our seconds for a step over an hour", "Peer", "Its seconds", "Times ours"], rows
    )


if __name__ == "__main__":
    main()
