"""Objects as bytes: pickles whose large buffers are copied once in and once out.

A parcel is a list of parts, to be laid end to end. One of a single part is a plain pickle. Any
other is a pickle, its out-of-band buffers, the size of each, and how many there are.
"""
import copyreg
import itertools
import pickle
import struct
from multiprocessing.reduction import ForkingPickler
from types import SimpleNamespace
from typing import Any

Part = bytes | bytearray | memoryview
Parcel = list[Part]

_COUNT = struct.Struct("Q")
_SMALL_BYTES = 512
_REUSE_BELOW_BYTES = 16384  # a pickler's memo never shrinks, and clearing it takes time

# multiprocessing has its own ways to pickle connections, sockets and what other packages register.
_FORKING_REDUCERS: dict[type, Any] = vars(ForkingPickler)["_extra_reducers"]
_PLAIN_REDUCERS = copyreg.dispatch_table


class _Packer:
    """A pickler to use many times, since making one costs more than a small object does."""

    def __init__(self) -> None:
        self.chunks: Parcel = []
        self.buffers: list[pickle.PickleBuffer] = []
        self.reducer_count = len(_PLAIN_REDUCERS) + len(_FORKING_REDUCERS)
        self.pickler = pickle.Pickler(
            SimpleNamespace(write=self.chunks.append), 5, buffer_callback=self.buffers.append
        )
        self.pickler.dispatch_table = _PLAIN_REDUCERS | _FORKING_REDUCERS


_idle_packers: list[_Packer] = []  # threads, and calls within a __reduce__, each take their own


def pack(obj: object) -> Parcel:
    """The parts may be the object's own memory: send them, or freeze() them, before it changes."""
    try:
        packer = _idle_packers.pop()
    except IndexError:
        packer = _Packer()
    if packer.reducer_count != len(_PLAIN_REDUCERS) + len(_FORKING_REDUCERS):
        packer = _Packer()
    pickler, chunks = packer.pickler, packer.chunks
    pickler.dump(obj)
    last = chunks.pop()
    parcel = _take_parts(packer, last) if chunks or packer.buffers else [last]
    if len(parcel[0]) < _SMALL_BYTES or pickler.__sizeof__() < _REUSE_BELOW_BYTES:
        pickler.clear_memo()
        _idle_packers.append(packer)
    return parcel


def _take_parts(packer: _Packer, last_chunk: Part) -> Parcel:
    views = [buffer.raw() for buffer in packer.buffers]
    sizes = struct.pack(f"{len(views) + 1}Q", *map(len, views), len(views))
    parcel = [*packer.chunks, last_chunk, *views, sizes]
    packer.chunks.clear()
    packer.buffers.clear()
    return parcel


def freeze(parcel: Parcel) -> Parcel:
    return [bytes(part) for part in parcel]


def unpack_parts(data: memoryview) -> Any:
    """The object in a parcel of several parts. It refers to nothing in data."""
    end = len(data) - _COUNT.size
    [count] = _COUNT.unpack_from(data, end)
    end -= count * _COUNT.size
    sizes = struct.unpack_from(f"{count}Q", data, end)
    edges = itertools.accumulate(sizes, initial=end - sum(sizes))
    buffers = [bytearray(data[start:stop]) for start, stop in itertools.pairwise(edges)]
    return pickle.loads(data, buffers=buffers)
