"""The workflows that train models: `train-si`, `train-sd` and `eigenvoice`."""
