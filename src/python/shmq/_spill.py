"""Where a parcel goes when its channel has no memory for it. The message then holds its address.

It is a sparse file in which no offset is used twice, so there is nothing to repair after a death.
A process that dies between writing and sending, or between acking and freeing, leaves that one
parcel's memory taken until the file goes.
"""
import mmap
import os
import struct

from ._native import compare_exchange
from ._parcels import Parcel
from ._shared_file import SharedFile

_ADDRESS = struct.Struct("QQ")  # offset, size


class Spill:
    def __init__(self) -> None:
        self._file = SharedFile(mmap.PAGESIZE)  # its first word counts the pages ever handed out

    def write(self, parcel: Parcel, size: int) -> bytes:
        """Return the parcel's address."""
        pages, used = -(-size // mmap.PAGESIZE), 0
        while (found := compare_exchange(self._file.head, 0, used, used + pages)) != used:
            used = found
        offset = (1 + used) * mmap.PAGESIZE
        address = _ADDRESS.pack(offset, size)
        for part in parcel:
            rest = memoryview(part)
            while rest:
                written = os.pwrite(self._file.fd, rest, offset)
                rest, offset = rest[written:], offset + written
        return address

    def map(self, address: bytes) -> mmap.mmap:
        offset, size = _ADDRESS.unpack(address)
        return mmap.mmap(self._file.fd, size, offset=offset)

    def free(self, address: bytes) -> None:
        with self.map(address) as mapping:
            mapping.madvise(mmap.MADV_REMOVE)
