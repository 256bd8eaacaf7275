"""Finds the `anagrammer` program, and says how to point it at a server."""

import os
import shutil
import sys
import sysconfig

from ._errors import Error


def path() -> str:
    """`$ANAGRAMMER_PROGRAM`, or the one that was installed with this package, or the one on `PATH`."""
    if named := os.environ.get("ANAGRAMMER_PROGRAM"):
        return named
    packages = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    # Packages are in PREFIX/lib/pythonX.Y/site-packages, or with `pip install --target` in PREFIX itself.
    folders = [os.path.join(packages, "../../../bin"), os.path.join(packages, "bin"), os.path.dirname(sys.executable)]
    found = shutil.which("anagrammer", path=os.pathsep.join(folders))
    found = found or shutil.which("anagrammer", path=sysconfig.get_path("scripts")) or shutil.which("anagrammer")
    if not found:
        raise Error("cannot find the `anagrammer` program: install the wheel, or set ANAGRAMMER_PROGRAM")
    return os.path.normpath(found)


def environment(server: bool | str | os.PathLike[str], token: str | None) -> dict[str, str]:
    """`server` is a URL, a state folder, or `True` for the one that the command line would find."""
    variables = dict(os.environ)
    if not isinstance(server, bool):
        where = os.fspath(server)
        variables.pop("ANAGRAMMER_URL", None)
        variables["ANAGRAMMER_URL" if "://" in where else "ANAGRAMMER_STATE"] = where
    if token is not None:
        variables["ANAGRAMMER_TOKEN"] = token
    return variables


def text_of(name: str) -> str:
    """A file's name as the program's JSON has it. There a byte that is not UTF-8 is U+10FF00 plus the byte."""
    return name.translate({0xDC00 + byte: 0x10FF00 + byte for byte in range(128, 256)}) if not name.isascii() else name


def name_of(text: str) -> str:
    """The reverse of `text_of`."""
    return text.translate({0x10FF00 + byte: 0xDC00 + byte for byte in range(128, 256)}) if not text.isascii() else text
