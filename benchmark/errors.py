"""The one kind of error that the benchmark reports without a traceback."""


class BenchmarkError(Exception):
    """A step failed, or a run did not do the work that it was given."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise BenchmarkError(message)
