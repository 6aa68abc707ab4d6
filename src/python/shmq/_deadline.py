"""A timeout that several steps share."""
import math
import time

from ._errors import InvalidError

SLICE_SECONDS = 0.1  # the longest wait in the library that no signal ends


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        if timeout is not None and not timeout >= 0:
            raise InvalidError(f"a time is 0 or more seconds, not {timeout!r}")
        self._at = time.monotonic() + (math.inf if timeout is None else timeout)

    def left(self, most: float = math.inf) -> float:
        return min(max(self._at - time.monotonic(), 0), most)
