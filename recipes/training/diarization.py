"""The diarization network's batches, losses and validation.

Each conversation is cut into two chunks that the network sees separately, and a speaker's centroid in one chunk
must explain the frames of the other. Shapes: B conversations, S speaker slots, T output frames of a chunk.
"""

import torch
from torch import nn
from torch.nn import functional

from recipes.networks.diarizer import DiarizationNetwork
from recipes.networks.layers import BIN_COUNT, compute_stft
from recipes.simulation.augmentation import NoiseSampler, sample_flags, sample_uniform
from recipes.simulation.conversations import FRAME_COUNT, SLOT_COUNT, ConversationSimulator, RealConversations
from recipes.simulation.corpus import Corpus
from recipes.training.trainer import build_autocast, compile_for_cuda
from sepcli.models.network import ACTIVITY_BIAS, SPEAKER_DIMENSION

REAL_FRACTION = 0.25  # of a batch, where there are real conversations
MIN_CENTROID_FRAMES = 8
POOLING_FRAMES = 32  # speaker vectors are classified over windows of 1 s, and over whole chunks
SOFTMAX_SCALE = 24.0
SOFTMAX_MARGIN = 0.2
HARD_NEGATIVE_PROBABILITY = 0.35
NEIGHBOUR_COUNT = 40
BATCHES_PER_SIMULATION = 4


def compute_weighted_mean(values, weights):
    return (values * weights).sum() / weights.expand_as(values).sum().clamp(min=1)


def compute_activity_logits(source_vectors, solo):
    """Logits [B, 2, T, S] from the other chunk's centroids, those centroids, and whether each exists [B, 2, 1, S]."""
    centroids = functional.normalize(solo.mT @ source_vectors, dim=-1).flip(1)
    has_centroid = (solo.sum(2, keepdim=True) >= MIN_CENTROID_FRAMES).flip(1)
    return source_vectors @ centroids.mT - ACTIVITY_BIAS, centroids, has_centroid


def compute_losses(count_logits, source_vectors, speaker_vectors, activity, voices, class_vectors):
    """The sum of the losses. `activity` is [B, 2, T, S]; `voices` [B, S] is -1 in real conversations."""
    counts = activity.sum(-1, keepdim=True)
    solo = activity * (counts == 1)
    count_loss = functional.cross_entropy(count_logits.flatten(0, 2), counts.clamp(max=2).long().flatten())

    logits, centroids, has_centroid = compute_activity_logits(source_vectors, solo)
    errors = functional.binary_cross_entropy_with_logits(logits, activity, reduction="none")
    activity_loss = compute_weighted_mean(errors, (counts > 0) * has_centroid.float())

    # Contrast each single-speaker frame with the centroids of every conversation in the batch.
    scores = torch.einsum("bctd,kcsd->bctks", source_vectors, centroids)
    is_own = torch.eye(len(voices), dtype=torch.bool, device=voices.device)[:, None, None, :, None]
    frame_voices = (solo * voices[:, None, None]).sum(-1)[..., None, None]
    is_candidate = (is_own | (frame_voices != voices)) & has_centroid[:, :, 0].transpose(0, 1)[:, None]
    normalizer = scores.masked_fill(~is_candidate, -1e4).flatten(3).logsumexp(-1, keepdim=True)
    contrastive_loss = compute_weighted_mean(normalizer - logits - ACTIVITY_BIAS, solo * has_centroid)

    windows = solo.unflatten(2, (-1, POOLING_FRAMES))
    sums, sizes = windows.mT @ speaker_vectors.unflatten(2, (-1, POOLING_FRAMES)), windows.sum(3)
    sums, sizes = (
        torch.cat([sums, sums.sum(2, keepdim=True)], 2),
        torch.cat([sizes, sizes.sum(2, keepdim=True)], 2),
    )
    cosines = functional.normalize(sums, dim=-1) @ functional.normalize(class_vectors).T
    labels = voices.clamp(min=0)[:, None, None].expand_as(sizes)
    is_label = torch.arange(len(class_vectors), device=voices.device) == labels[..., None]
    class_logits = SOFTMAX_SCALE * (cosines - SOFTMAX_MARGIN * is_label)
    errors = functional.cross_entropy(class_logits.flatten(0, 3), labels.flatten(), reduction="none")
    weights = (sizes >= MIN_CENTROID_FRAMES) * sizes.sqrt() * (voices >= 0)[:, None, None]
    speaker_loss = compute_weighted_mean(errors, weights.flatten())
    return 3 * count_loss + 2 * activity_loss + 0.15 * contrastive_loss + 0.2 * speaker_loss


def split_chunks(mixtures, activity):
    """The power [B, 2, 2 T, F] and float activity [B, 2, T, S] of each half of the conversations."""
    power = compute_stft(mixtures)[:, :FRAME_COUNT].square().sum(-1)
    return power.unflatten(1, (2, -1)), activity.mT[:, ::2].unflatten(1, (2, -1)).float()


def apply_codec_artifacts(power):
    """In some conversations, drop the bins far below their neighbours and add quantization noise to the rest."""
    count = len(power)
    threshold = functional.avg_pool1d(power.flatten(0, 2)[:, None], 17, 1, 8).view_as(power)
    threshold = threshold * 10 ** sample_uniform(-3, -0.7, count, 1, 1, 1) * sample_flags(0.2, count, 1, 1, 1)
    noisy = power + 0.5 * threshold * torch.empty_like(power).exponential_()
    return torch.where((power < threshold) & sample_flags(0.5, count, 1, 1, 1), 0.02 * power, noisy)


def mask_frequencies(power):
    """Attenuate one random band in some chunks."""
    shape = (*power.shape[:2], 1, 1)
    distance = (torch.arange(BIN_COUNT).add(30).log() - sample_uniform(3.5, 6.3, *shape)).abs()
    return power * torch.where(distance < sample_uniform(-0.2, 0.12, *shape), 0.02, 1)


class DiarizationTask(nn.Module):
    weight_decay = 0.15
    metric_name = "frame error (%)"

    def __init__(self, store, corpus_weights):
        super().__init__()
        is_cuda = torch.get_default_device().type == "cuda"
        self.batch_size, speeds = (32, (16, 18, 20, 22, 24)) if is_cuda else (4, (18, 20, 22))
        self.corpus, noise_sampler = Corpus(store, "speech", speeds, corpus_weights), NoiseSampler(store)
        self.simulator = ConversationSimulator(self.corpus, noise_sampler, 12 * self.batch_size)
        self.real = (
            RealConversations(store, (18, 19, 20, 21, 22)) if store.select_streams("conversation") else None
        )
        self.network = DiarizationNetwork().to(torch.get_default_device())
        self.class_vectors = nn.Parameter(0.1 * torch.randn(len(self.corpus.starts), SPEAKER_DIMENSION))
        for module in (self.network.encoder, *self.network.blocks):
            module.forward = compile_for_cuda(module.forward)
        self.compute_losses = compile_for_cuda(compute_losses)
        corpus = Corpus(store, "validation")
        simulator, voices = (
            ConversationSimulator(corpus, noise_sampler, 4),
            corpus.sample_voices(4 * self.batch_size, SLOT_COUNT),
        )
        sources, activity = simulator.simulate_sources(voices)
        mixtures = simulator.render_mixtures(sources, activity, corpus.is_narrowband[voices])
        self.validation_batch = split_chunks(mixtures, activity)

    @torch.no_grad()
    def load_network(self, state):
        """Start from a trained network, with each voice's class at its embedding."""
        self.network.load_state_dict(state)
        self.network.eval()
        with torch.compiler.set_stance("force_eager"):
            for voices in torch.arange(len(self.class_vectors)).split(32):
                power = compute_stft(self.corpus.sample_clips(voices, 3 * POOLING_FRAMES)).square().sum(-1)
                speaker_vectors = self.network.encoder(self.network.compute_log_mel(power))[1]
                self.class_vectors[voices] = functional.normalize(speaker_vectors.mean(1))
        self.network.train()

    @torch.no_grad()
    def sample_voices(self, count):
        """[count, S] Random voices, where at times the second is one that the encoder finds similar to the first."""
        voices, stream_indices = self.corpus.sample_voices(count, SLOT_COUNT), self.corpus.stream_indices
        vectors = functional.normalize(self.class_vectors)
        is_present = (stream_indices[voices][..., None] == stream_indices).any(1)
        similarities = (vectors[voices[:, 0]] @ vectors.T).masked_fill(is_present, -2)
        similarities, neighbours = similarities.topk(min(NEIGHBOUR_COUNT, len(vectors)))
        choices = (self.corpus.probabilities[neighbours] * (similarities > -2) + 1e-30).multinomial(1)
        is_replaced = sample_flags(HARD_NEGATIVE_PROBABILITY, count)
        voices[:, 1] = torch.where(is_replaced, neighbours.gather(1, choices)[:, 0], voices[:, 1])
        return voices

    def generate_batches(self):
        count = BATCHES_PER_SIMULATION * self.batch_size
        while True:
            voices = self.sample_voices(count)
            sources, activity = self.simulator.simulate_sources(voices)
            is_narrowband = self.corpus.is_narrowband[voices]
            if self.real:
                real = slice(round(REAL_FRACTION * count))
                sources[real], voices[real] = 0, -1
                sources[real, 0], activity[real], is_narrowband[real, 0] = self.real.sample_excerpts(
                    real.stop
                )
            power, activity = split_chunks(
                self.simulator.render_mixtures(sources, activity, is_narrowband), activity
            )
            batch = mask_frequencies(apply_codec_artifacts(power)), activity, voices
            for index in range(BATCHES_PER_SIMULATION):
                yield [part[index::BATCHES_PER_SIMULATION].contiguous() for part in batch]

    def run_network(self, power):
        with build_autocast():
            return [output.unflatten(0, (-1, 2)) for output in self.network(power.flatten(0, 1))]

    def forward(self, power, activity, voices):
        return self.compute_losses(*self.run_network(power), activity, voices, self.class_vectors)

    def validate(self):
        """Wrong speaker counts plus wrong speakers, against the other chunk's true centroids, per speech frame."""
        power, activity = self.validation_batch
        count_logits, source_vectors, _ = self.run_network(power)
        counts = activity.sum(-1, keepdim=True)
        solo = activity * (counts == 1)
        logits, _, has_centroid = compute_activity_logits(source_vectors, solo)
        is_confused = logits.masked_fill(~has_centroid, -1e4).argmax(-1, keepdim=True) != torch.arange(
            SLOT_COUNT
        )
        count_errors = (count_logits.argmax(-1, keepdim=True) != counts.clamp(max=2)).sum() / (
            counts > 0
        ).sum()
        return 100 * (count_errors + compute_weighted_mean(is_confused.float(), solo * has_centroid)).item()
