"""The first code in an interpreter. It is sent as text, as a host need not have this package.

It must also run on old Pythons, far enough to say that they are the wrong version.
"""

import os
import pickle
import struct
import sys

HEAD = struct.Struct("<cI")


def main() -> None:
    # The socket is the executor's alone, and calls find stdin empty.
    socket = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    settings, *others = read_start(socket)
    version, path, has_modules = pickle.loads(settings)
    if version != sys.version_info[:2]:
        refuse(socket, version)
        return
    if has_modules:
        path = [unpack_modules(pickle.loads(others.pop(0))), *path, *sys.path]
    sys.path[:] = path

    from anagrammer import _interpreter

    _interpreter.serve(socket, others)


def read_start(socket: int) -> "list[bytes]":
    """The values of the first frame."""
    values = []
    with open(socket, "rb", closefd=False) as stream:
        _, left = HEAD.unpack(stream.read(HEAD.size))
        while left:
            kind, size = HEAD.unpack(stream.read(HEAD.size))
            left -= HEAD.size + size
            body = stream.read(size)
            if kind == b"f":
                with open(body, "rb") as file:
                    body = file.read()
            values.append(body)
    return values


def refuse(socket: int, wanted: "tuple[int, int]") -> None:
    own = ".".join(map(str, sys.version_info[:2]))
    text = f"{sys.executable} is Python {own}, and the caller's is {wanted[0]}.{wanted[1]}. Name another with python="
    part = HEAD.pack(b"b", len(os.fsencode(text))) + os.fsencode(text)
    os.write(socket, HEAD.pack(b"U", len(part)) + part)


def unpack_modules(files: "dict[str, bytes]") -> str:
    """Writes the caller's modules into the interpreter's own workspace, and gives their folder."""
    folder = os.path.join(os.path.dirname(os.environ["ANAGRAMMER_RESULT"]), "modules")
    for name, content in files.items():
        path = os.path.join(folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(content)
    return folder


if __name__ == "__main__":
    main()
