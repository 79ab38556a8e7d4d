"""Speaker identification, and adaptation of gains, channel, noise and eigenvoices."""
