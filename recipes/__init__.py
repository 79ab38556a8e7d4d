"""Training recipes for the models and networks in sepcli/data. They need the `train` extra."""
