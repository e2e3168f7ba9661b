"""Reads from SQLite's write-ahead log what commits have changed. The format is in SQLite's fileformat2.html."""

import struct
from dataclasses import dataclass

_HEADER = struct.Struct(">8xI4x8s8x")  # page size, salt
_FRAME = struct.Struct(">II8s8x")  # page number; if it ends a commit, the pages in the database; salt


@dataclass(frozen=True, slots=True)
class Patch:
    """Takes a database file from one commit to a later one."""

    #: By their offsets in the file.
    pages: dict[int, bytes]
    size: int


def committed(log: bytes) -> Patch | None:
    """What the log's commits wrote, if it has any. It has never left memory, so checksums would add nothing."""
    if len(log) < _HEADER.size:
        return None
    page_size, salt = _HEADER.unpack_from(log)
    frame_size = _FRAME.size + page_size
    pages: dict[int, bytes] = {}
    uncommitted: dict[int, bytes] = {}
    size = 0
    for start in range(_HEADER.size, len(log) - frame_size + 1, frame_size):
        number, page_count, frame_salt = _FRAME.unpack_from(log, start)
        if frame_salt != salt:
            break  # left from before the log started over
        uncommitted[(number - 1) * page_size] = log[start + _FRAME.size : start + frame_size]
        if page_count:
            pages |= uncommitted
            uncommitted.clear()
            size = page_count * page_size
    return Patch({offset: page for offset, page in pages.items() if offset < size}, size) if size else None
