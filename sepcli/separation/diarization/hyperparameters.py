"""The tunable values of diarization. `python -m recipes.tune_diarization` chooses the defaults."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    speech_threshold: float = 0.6
    """The posterior above which a frame is speech."""
    overlap_threshold: float = 0.5
    """The posterior above which a frame has two speakers."""
    max_pause_s: float = 0.8
    """A turn continues across a pause of up to this duration."""
    max_segment_s: float = 2.5
    """Speech is cut at its likeliest speaker changes into segments of at most this duration, which are clustered."""
    embedding_weight: float = 0.4
    """The speaker embeddings' share of two clusters' similarity; the source vectors have the rest."""
    merge_threshold: float = 0.75
    """Two clusters are one speaker if their similarity exceeds this."""
    small_cluster_bonus: float = 0.45
    """Added to the similarity, after division by the smaller cluster's duration in seconds."""
    crowd_bonus: float = 0.05
    """Added to the similarity while there are more than two clusters."""
    embedding_scale: float = 2.0
    """Multiplies a frame's embedding similarity to a speaker, which is added to the source vector's logit."""
    switch_cost: float = 24.0
    """The logits, summed over frames, that a speaker change within speech must gain."""
    hidden_speaker_s: float = 1.5
    """This much overlap that no second speaker explains is one more speaker, who is never alone."""
    separation_threshold: float = 0.1
    """The overlap posterior above which a frame is separated; separating too much costs less than too little."""
    separation_margin_s: float = 0.2
    """This much is also separated on each side of an overlap."""
