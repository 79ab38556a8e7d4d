"""The choice between the ways to separate a recording."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from sepcli.errors import SepcliError
from sepcli.separation.adaptation.inventory import NOISE, OTHER, SpeakerInventory
from sepcli.separation.diarization.segmentation import OVERLAP, SINGLE_SPEAKER, Segmentation
from sepcli.separation.request import Request
from sepcli.separation.settings import Settings

CLIP_S = 12.0
MAX_OVERLAP = {3.0: 0.05, 5.0: 0.12, 10.0: 0.3, 20.0: 0.55}
"""The fraction of speech that may overlap in a conversation, by its duration in seconds, and interpolated between.

In a shorter recording, the speakers have less time alone from which to learn their voices.
"""


class Route(StrEnum):
    CONVERSATION = "conversation"
    """Diarize, and separate only the overlaps."""
    CHANNELS = "channels"
    """Keep each channel as a track."""
    MIXTURE = "mixture"
    """Separate two sources throughout."""


class RouteDecision(NamedTuple):
    route: Route
    reason: str


def select_route(
    request: Request,
    inventory: SpeakerInventory,
    settings: Settings,
    has_speaker_channels: Callable[[], bool],
    get_segmentation: Callable[[], Segmentation],
) -> RouteDecision:
    """The callbacks analyse the audio, and are called only if the options leave the route open."""
    needs_diarization = request.turns is not None or not request.allows_count(2) or len(request.speakers) > 2
    if conflict := _find_conflict(request, inventory, settings):
        if needs_diarization:
            raise SepcliError(
                f"cannot take turns, or other than two speakers, with {conflict}; leave one out"
            )
        return RouteDecision(Route.MIXTURE, f"the options include {conflict}")
    if request.turns is not None:
        return RouteDecision(Route.CONVERSATION, "turns were given")
    if not needs_diarization:
        if not (inventory.analysis.preset_spec.diarizes and settings.enrols_from_recording):
            return RouteDecision(Route.MIXTURE, "a preset or --no-adapt-channel uses the models as they are")
        if settings.interaction == "algonquin" and any(map(inventory.is_enrolled, request.speakers)):
            return RouteDecision(
                Route.MIXTURE, "Algonquin was given an enrolled model, which may be of a noise"
            )
    if not settings.has_posteriors and has_speaker_channels():
        return RouteDecision(Route.CHANNELS, "each channel has its own speaker")
    if needs_diarization:
        return RouteDecision(Route.CONVERSATION, "the speaker count is not two")
    segmentation = get_segmentation()
    duration_s = len(segmentation) * segmentation.frame_s
    if duration_s < CLIP_S and settings.keep_rounds:
        return RouteDecision(Route.MIXTURE, "--keep-rounds asks for the rounds of adaptation")
    single, overlap = segmentation.count_posteriors[:, [SINGLE_SPEAKER, OVERLAP]].sum(axis=0)
    fraction = overlap / (single + overlap + 1)
    max_fraction = np.interp(duration_s, list(MAX_OVERLAP), list(MAX_OVERLAP.values()))
    route = Route.MIXTURE if fraction > max_fraction else Route.CONVERSATION
    return RouteDecision(route, f"{fraction:.0%} of the speech overlaps")


def _find_conflict(request: Request, inventory: SpeakerInventory, settings: Settings) -> str | None:
    """An option that only the search of a whole mixture can honour."""
    names = [name for name in request.speakers if name != OTHER or inventory.is_enrolled(name)]
    if settings.grammar:
        return "a grammar"
    if settings.gains_db:
        return "fixed gains"
    if NOISE in names:
        return "a noise"
    return "one speaker twice" if len(set(names)) < len(names) else None
