"""A source model as a Markov process over its Gaussians."""

from dataclasses import dataclass, field, replace

import numpy as np

from sepcli.models.grammar import Grammar
from sepcli.models.graph import Graph, build_grammar_graph, build_unconstrained_graph
from sepcli.models.source import SourceModel
from sepcli.numeric.arrays import Array, copy_aligned
from sepcli.separation.inference.interactions import GaussianParameters

_ESCAPE_PROBABILITY = 1e-3
"""The probability of a transition to any Gaussian, so that a pruned search always has a path."""


@dataclass(frozen=True, eq=False)
class GaussianHMM:
    """Building one costs G² operations; `with_powers` does not repeat them."""

    model: SourceModel
    """Without the channel."""
    gaussians: GaussianParameters
    priors: Array
    """[G]"""
    transitions: Array
    """[G, G], or [0, G] if frames are independent."""
    lifts: tuple[Array, Array]
    """p(next | this) / p(next) and p(previous | this) / p(previous), shaped like `transitions`."""
    _graphs: dict[int, tuple[Grammar | None, Graph]] = field(default_factory=dict)

    @classmethod
    def from_model(cls, model: SourceModel) -> GaussianHMM:
        priors = np.maximum(model.priors, 1e-12).astype(np.float32)
        states, gaussian_count = model.weights.shape
        if states > 1:
            transitions = model.get_full_transitions()
            if gaussian_count > 1:
                transitions = (
                    (transitions[:, :, None] * model.weights)
                    .reshape(states, -1)
                    .repeat(gaussian_count, axis=0)
                )
            transitions = (transitions + np.float32(_ESCAPE_PROBABILITY) * priors).astype(
                np.float32, copy=False
            )
        else:
            transitions = np.empty((0, len(priors)), np.float32)
        lift = transitions / priors
        return cls(
            model,
            GaussianParameters.from_model(model),
            priors,
            transitions,
            (lift, np.ascontiguousarray(lift.T) if len(lift) else lift),
        )

    def drop_transitions(self) -> GaussianHMM:
        none = self.transitions[:0]
        return replace(self, transitions=none, lifts=(none, none))

    def replace_powers(self, powers: Array) -> GaussianHMM:
        """The HMM with its Gaussians moved to the logarithms of `powers` [G, D]."""
        return replace(
            self, gaussians=self.gaussians._replace(means=np.log(powers), powers=copy_aligned(powers))
        )

    def get_graph(self, grammar: Grammar | None) -> Graph:
        """The paths through the model's states that `grammar` allows, or all."""
        if id(grammar) not in self._graphs:
            self._graphs[id(grammar)] = (
                grammar,
                build_grammar_graph(self.model, grammar)
                if grammar
                else build_unconstrained_graph(self.model),
            )
        return self._graphs[id(grammar)][1]
