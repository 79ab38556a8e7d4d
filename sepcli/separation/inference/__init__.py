"""Interactions, Gaussian selection, forward-backward and beam search."""
