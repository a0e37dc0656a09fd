"""Searching a range of numbers with a test that is dear to run."""

from collections.abc import Callable


def last_true(low: int, high: int, test: Callable[[int], bool]) -> int:
    """The largest number in the range that passes a test which only small ones pass, or `low`."""
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if test(middle) else (low, middle - 1)
    return low
