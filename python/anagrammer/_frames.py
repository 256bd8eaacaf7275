"""The frames of `docs/calls.md`. A frame and each of its parts start with a letter and a length."""

import struct

HEAD = struct.Struct("<BI")
# The body of a MEMBER part: a job's id, and an index in that job.
MEMBER_ID = struct.Struct("<QI")

# Parts
BYTES, FILE, HASH, MEMBER = b"bfhm"
# Frames between an executor and its interpreter
START, CALL, RETURNED, RAISED, UNSTARTABLE = b"SCREU"
# Further frames between a caller and its pool
QUESTION, FAILED, STDOUT, STDERR, ENDED, BROKEN = b"QF12XZ"

Frame = tuple[int, bytes]


def pack(kind: int, body: bytes) -> bytes:
    return HEAD.pack(kind, len(body)) + body


def split(data: bytes) -> tuple[list[Frame], int]:
    """The whole frames or parts at the start of `data`, and how many bytes they take."""
    frames = []
    position = 0
    size = len(data)
    read_head = HEAD.unpack_from
    while position + 5 <= size:
        kind, length = read_head(data, position)
        end = position + 5 + length
        if end > size:
            break
        frames.append((kind, data[position + 5 : end]))
        position = end
    return frames, position


def parts(body: bytes) -> list[Frame]:
    return split(body)[0]
