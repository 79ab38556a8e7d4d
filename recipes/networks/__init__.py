"""The PyTorch definitions of the networks. Shapes: B batch, T frames, F bins, C channels."""
