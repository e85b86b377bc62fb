"""Tells the application's files from its libraries, by where they are installed."""

import csv
import json
import os
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path

_INSTALL_FOLDERS = ("site-packages", "dist-packages")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "requirements.txt")
_STANDARD_LIBRARY = Path(os.__file__).parent


def project_path(module: str, file: str) -> str | None:
    """The path of a module's file inside its project, or None if the module belongs to a library."""
    path = Path(os.path.abspath(file))  # noqa: PTH100 (it drops `..`, and unlike `resolve` it follows no link)
    root = _import_root(module, path)
    inside = path.relative_to(root)
    if root.name in _INSTALL_FOLDERS:  # the application is here only if it was installed from its own folder
        return inside.as_posix() if inside.parts[0] in _installed(root, from_folder=True) else None
    if _STANDARD_LIBRARY in path.parents or _is_launcher(path):
        return None
    if inside.parts[0] in _installed(root, from_folder=False):  # `pip install --target`, as on AWS Lambda
        return None
    return path.relative_to(_project_root(path.parent) or root).as_posix()


def _import_root(module: str, path: Path) -> Path:
    """The entry of `sys.path` that the module was found under."""
    installed = next((folder for folder in path.parents if folder.name in _INSTALL_FOLDERS), None)
    depth = module.count(".") + (path.stem == "__init__")
    return installed or path.parents[min(depth, len(path.parents) - 1)]


def _is_launcher(path: Path) -> bool:
    """Whether this is a script that an installer wrote, such as `.venv/bin/uvicorn`."""
    return path.parent == Path(sysconfig.get_path("scripts")) or (path.parent.name == "bin" and not path.suffix)


@cache
def _installed(root: Path, *, from_folder: bool) -> frozenset[str]:
    """The top-level names that were installed into `root` from a local folder, or else from anywhere else."""
    names: set[str] = set()
    for record in root.glob("*.dist-info/RECORD"):
        if _came_from_folder(record.parent) == from_folder:
            with suppress(OSError, ValueError), record.open(encoding="utf-8", newline="") as rows:
                names.update(row[0].partition("/")[0] for row in csv.reader(rows) if row)
    return frozenset(names)


def _came_from_folder(dist_info: Path) -> bool:
    try:  # installers write this file as PEP 610 describes
        return "dir_info" in json.loads((dist_info / "direct_url.json").read_bytes())
    except (OSError, ValueError):
        return False


@cache
def _project_root(folder: Path) -> Path | None:
    """The checkout that holds a folder or, in an image without `.git`, the nearest folder with a project file."""
    # A home folder under version control is not the project, and its paths would say more than they should.
    parents = [each for each in (folder, *folder.parents) if str(each) != os.path.expanduser("~")]  # noqa: PTH111
    for names in ((".git",), _PROJECT_FILES):
        for parent in parents:
            if any(os.path.exists(parent / name) for name in names):  # noqa: PTH110 (Path.exists can raise)
                return parent
    return None
