"""What a process has put in a queue whose channel was full, and the thread that feeds it in."""
import threading
from collections import deque
from collections.abc import Callable

from ._conduit import Conduit
from ._errors import CanceledError
from ._parcels import Parcel, freeze


class Backlog:
    def __init__(self, conduit: Conduit) -> None:
        self.parcels: deque[Parcel] = deque()  # each stays until it is in the channel
        self.changed = threading.Condition()
        self._conduit = conduit
        self._feeder: threading.Thread | None = None
        self._closing = False

    def add(self, parcel: Parcel) -> None:
        parcel = freeze(parcel)
        with self.changed:
            if not self._feeder:
                # A reservation shows join() in any process that more is coming, while we live.
                sign = self._conduit.writer.reserve(0)
                feeder = threading.Thread(
                    target=self._feed, args=[sign.cancel], name="shmq-feeder", daemon=True
                )
                feeder.start()
                self._feeder = feeder
            self.parcels.append(parcel)

    def wait_until_empty(self) -> None:
        with self.changed:
            self.changed.wait_for(lambda: not self._feeder)

    def close_conduit_when_empty(self) -> None:
        with self.changed:
            self._closing = True
            if not self._feeder:
                self._conduit.close()

    def _feed(self, withdraw_sign: Callable[[], None]) -> None:
        try:
            while self._has_more(withdraw_sign):
                self._conduit.send(self.parcels[0], None)
                with self.changed:
                    self.parcels.popleft()
                    self.changed.notify_all()
        except BaseException as error:
            self.parcels.clear()
            self._has_more(withdraw_sign)
            if not isinstance(error, CanceledError):  # which is an exit that did not wait for us
                raise

    def _has_more(self, withdraw_sign: Callable[[], None]) -> bool:
        with self.changed:
            if self.parcels:
                return True
            withdraw_sign()
            self._feeder = None
            self.changed.notify_all()
            if self._closing:
                self._conduit.close()
            return False
