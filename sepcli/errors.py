"""The errors whose messages are shown to users."""


class SepcliError(Exception):
    """Bad input or an impossible request. The message gives the cause and, where there is one, the remedy."""


class UsageError(SepcliError):
    """Arguments that are invalid whatever the files contain. A command exits with status 2."""


class SkippedInputsError(SepcliError):
    """Raised after a batch in which `failure_count` inputs failed. Each failure has been logged."""

    def __init__(self, failure_count: int, input_count: int) -> None:
        super().__init__(f"skipped {failure_count} of {input_count} inputs, named above")
        self.failure_count, self.input_count = failure_count, input_count
