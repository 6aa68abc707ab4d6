"""What the Python classes around a native handle share."""
from typing import Generic, TypeVar

from ._native import Handle

H = TypeVar("H", bound=Handle)
Self = TypeVar("Self")


class Wrapper(Generic[H]):
    def __init__(self, handle: H) -> None:
        self._handle = handle

    @property
    def name(self) -> str:
        return self._handle.name

    @property
    def closed(self) -> bool:
        return self._handle.closed

    def cancel(self) -> None:
        """Make every call that can wait raise CanceledError. Settling still works."""
        self._handle.cancel()

    def close(self) -> None:
        """Let go of what it holds, and detach. Calls that are waiting raise CanceledError."""
        self.__exit__(None, None, None)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._handle.__exit__(*exception)


class AsyncContext:
    """Gives a class that has `with` an `async with` that does the same."""

    async def __aenter__(self: Self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        getattr(self, "__exit__")(*exception)
