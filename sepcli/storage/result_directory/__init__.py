"""The state of a result directory, and the jobs that change it."""
