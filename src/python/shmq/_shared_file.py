"""Memory with no name, which children inherit and the kernel frees after its last user."""
import mmap
import os
import weakref
from multiprocessing import reduction
from typing import Any


class SharedFile:
    def __init__(self, size: int, inherited: Any = None) -> None:
        """`head` maps its first size bytes, which start as zeros."""
        self.fd: int = inherited.detach() if inherited else os.memfd_create("shmq")
        weakref.finalize(self, os.close, self.fd).atexit = False
        os.set_inheritable(self.fd, False)
        if not inherited:
            os.ftruncate(self.fd, size)
        self.head = mmap.mmap(self.fd, size)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFile, (len(self.head), reduction.DupFd(self.fd))
