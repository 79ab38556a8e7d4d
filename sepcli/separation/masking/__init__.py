"""Masks, the network that refines them, and reconstruction."""
