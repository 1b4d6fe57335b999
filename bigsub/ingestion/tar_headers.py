"""Listing a tar of plain files. `tarfile` takes as long for a header as a face takes to decode."""

import re
import tarfile
import zlib
from typing import IO, NamedTuple

BLOCK = tarfile.BLOCKSIZE
#: Extended headers that change no name and no size.
_TIMES = re.compile(rb"(\d+ [amc]time=[-\d.]+\n)*")


class Member(NamedTuple):
    name: str
    size: int
    #: Of its first header, and of its content.
    offset: int
    offset_data: int


def plain_members(file: IO[bytes], most_bytes: int) -> list[Member] | None:
    """None if the archive holds anything but folders and files with short names, or is damaged."""
    members, header, start, at = [], b"", 0, 0
    try:
        while at <= most_bytes and file.seek(at) == at and (header := file.read(BLOCK))[0]:
            size, kind, name = int(header[124:135], 8), header[156:157], header[:100].rstrip(b"\0")
            # The low half of Adler-32 is one more than the sum. The checksum counts as spaces.
            total = (zlib.adler32(header) & 0xFFFF) - 1 - sum(header[148:156]) + 8 * ord(" ")
            is_whole = total == int(header[148:154], 8) and not header[135] & ~ord(" ")
            if not is_whole or size < 0 or header[345] or 0 in name:
                return None
            after = at + BLOCK + size + -size % BLOCK
            if kind == tarfile.REGTYPE:
                members.append(Member(name.decode(), size, start, at + BLOCK))
            elif kind == tarfile.XHDTYPE and size < BLOCK and _TIMES.fullmatch(file.read(size)):
                at = after
                continue
            elif kind != tarfile.DIRTYPE or size:
                return None
            start = at = after
    except (ValueError, IndexError):
        return None
    return members if at <= most_bytes and header == bytes(BLOCK) else None
