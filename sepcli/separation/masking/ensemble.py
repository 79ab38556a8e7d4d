"""An ensemble of searches of one mixture.

A search is overconfident about the pitches in its models. Searches with one speaker's pitch raised, the other's
lowered, and Gaussian selection on other bands make different errors, which averaging reduces.
"""

from dataclasses import replace

from sepcli.separation.adaptation.fitting import DecodingPass
from sepcli.separation.masking.estimates import MaskStatistics, compute_mask_statistics
from sepcli.separation.settings import FAST_CANDIDATE_COUNT, Settings

PITCHES = ((0.955, 1.045), (1.045, 0.955))
"""Of the two speakers, in each further view."""


def average_ensemble_masks(last_pass: DecodingPass, settings: Settings) -> MaskStatistics:
    """Average the mask statistics of `last_pass` and of `settings.views - 1` further searches."""
    fast_settings = replace(settings.to_adaptation_settings(), candidates=FAST_CANDIDATE_COUNT)
    views = [last_pass]
    for n, pitches in enumerate(PITCHES[: settings.views - 1], 1):
        views.append(
            DecodingPass.run(
                last_pass.observation, last_pass.sources, replace(fast_settings, parity=n % 2), pitches
            )
        )
    statistics = [
        compute_mask_statistics(view.inference.pairs, *(hmm.gaussians for hmm in view.hmms)) for view in views
    ]
    return MaskStatistics._make(sum(parts) / len(views) for parts in zip(*statistics, strict=True))
