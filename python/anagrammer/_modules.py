"""Gathers the source that a host lacks: the user's own modules, and those that an interpreter is made of."""

import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from ._errors import Error

MAX_BYTES = 64 << 20
ALWAYS_SENT = ["anagrammer", "cloudpickle"]


def bundle() -> bytes:
    """A pickled table of file names and contents."""
    files: dict[str, bytes] = {}
    size = 0
    for root in _roots():
        for file in sorted(root.rglob("*.py")) if root.is_dir() else [root]:
            if not file.is_file():
                continue
            size += file.stat().st_size
            if size > MAX_BYTES:
                raise Error(f"your modules come to over {MAX_BYTES >> 20} MiB with {root}: install it on the hosts")
            files.setdefault(str(file.relative_to(root.parent)), file.read_bytes())
    return pickle.dumps(files, 4)


def _roots() -> list[Path]:
    """Top-level modules and packages."""
    own = [root for root in {*_beside_script(), *_imported()} if not _is_installed(root) and not _is_compiled(root)]
    ours = [Path(sys.modules[name].__path__[0]) for name in ALWAYS_SENT]
    return [*ours, *sorted(root for root in own if root.name not in ALWAYS_SENT)]


def _beside_script() -> Iterator[Path]:
    """Also those that a function imports only when it runs. A notebook's are in its working folder."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    folder = Path(script).resolve().parent if script else Path.cwd()
    # `python -m package.module` imports from the working folder instead.
    if not any(Path(entry).resolve() == folder for entry in sys.path):
        return
    for entry in folder.iterdir():
        if entry.stem.isidentifier() and (entry.suffix == ".py" or os.path.isfile(entry / "__init__.py")):
            yield entry


def _imported() -> Iterator[Path]:
    for name, module in list(sys.modules.items()):
        # Through `vars`, as a lazy module would load if it were asked.
        attributes = vars(module) if hasattr(module, "__dict__") else {}
        if "." in name or name == "__main__":
            continue
        for place in attributes.get("__path__") or [attributes.get("__file__")]:
            if isinstance(place, str) and Path(place).name in (name, f"{name}.py"):
                yield Path(place).absolute()


def _is_installed(root: Path) -> bool:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(map(root.is_relative_to, folders)) or not {"site-packages", "dist-packages"}.isdisjoint(root.parts)


def _is_compiled(root: Path) -> bool:
    """Half of such a package would only hide the host's own copy."""
    return any(root.rglob("*.so"))
