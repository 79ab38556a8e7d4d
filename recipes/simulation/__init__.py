"""Training examples, simulated on the training device."""
