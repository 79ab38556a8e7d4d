"""Pictures of results, models and scores, and the listening page. Needs the `plot` extra."""
