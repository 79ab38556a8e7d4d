"""Array types, numba's options and cache, and fast matrix products."""
