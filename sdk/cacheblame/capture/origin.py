"""Where in the application's code a model call is made."""

import sys
import threading
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

from cacheblame.capture.frameworks import TagPaths, read_tags, tag_paths
from cacheblame.capture.project import project_path
from cacheblame.capture.tags import tag_text

STARTED_FROM = "_cacheblame_origin"  # the attribute in which a task or thread keeps the origin of its work
MAX_FRAMES = 8
MAX_LIBRARIES = 12
_MAX_FUNCTIONS = 20_000  # only a program that keeps compiling code gets this far
_OWN_PACKAGES = ("cacheblame", "cacheblame_cli")


class Origin(NamedTuple):
    """It holds only names and numbers, so it keeps none of the application's objects alive."""

    frames: tuple[tuple[str, int, str], ...] = ()  # the application's, innermost first: path, line and function
    libraries: tuple[str, ...] = ()  # the packages between the call and the first of those frames
    source: str = ""  # that frame's module and function
    tags: tuple[tuple[str, str], ...] = ()  # the agent and conversation, from the innermost framework that has them

    def default_tags(self) -> dict[str, str]:
        return dict(self.tags) | ({"source": self.source} if self.source else {})

    def call_site(self) -> dict[str, Any]:
        """As an exchange record has it."""
        frames = [{"path": path, "line": line, "function": function} for path, line, function in self.frames]
        return {"frames": frames, "libraries": list(self.libraries)}


class _Function(NamedTuple):
    code: CodeType  # kept so that its id is not given to another object
    path: str | None = None  # None outside the application
    name: str = ""
    source: str = ""
    library: str = ""
    tag_paths: TagPaths = ()


_NOWHERE = Origin()
_functions: dict[int, _Function] = {}  # by the id of their code, since hashing a code object is slow
_paths: dict[str, str | None] = {}  # by file


def current_origin() -> Origin:
    """Reads this stack, and adds the origin that its task or thread was started from (integrations/handoffs.py)."""
    outer, last_frame = _started_from()
    frames: list[tuple[str, int, str]] = []
    libraries: dict[str, None] = {}
    source = ""
    tags: dict[str, str] = {}
    frame: FrameType | None = sys._getframe(1)
    while frame:
        function = _functions.get(id(frame.f_code)) or _describe(frame)
        if function.path:
            if len(frames) < MAX_FRAMES:
                frames.append((function.path, frame.f_lineno or 0, function.name))
            source = source or function.source
        elif function.library:
            if not frames:
                libraries[function.library] = None
            if function.tag_paths and not tags:
                tags = read_tags(frame, function.tag_paths)
        frame = None if frame is last_frame else frame.f_back
    if not frames:
        libraries.update(dict.fromkeys(outer.libraries))
    return Origin(
        (*frames, *outer.frames)[:MAX_FRAMES],
        tuple(libraries)[:MAX_LIBRARIES],
        source or outer.source,
        tuple(tags.items()) or outer.tags,
    )


def _started_from() -> tuple[Origin, FrameType | None]:
    """For a task, also its outermost frame: what lies beyond that is the event loop, which did not make the call."""
    asyncio = sys.modules.get("asyncio.tasks")
    loop = asyncio and asyncio.events._get_running_loop()
    task = asyncio and loop and asyncio.current_task(loop)
    if task and (origin := getattr(task, STARTED_FROM, None)):
        return origin, getattr(task.get_coro(), "cr_frame", None)
    return getattr(threading.current_thread(), STARTED_FROM, _NOWHERE), None


def _describe(frame: FrameType) -> _Function:
    code, module, file = frame.f_code, str(frame.f_globals.get("__name__") or ""), frame.f_globals.get("__file__")
    package = module.partition(".")[0]
    if package in _OWN_PACKAGES:
        function = _Function(code)
    elif path := _path_of(module, file, code):
        name = getattr(code, "co_qualname", code.co_name).replace(".<locals>", "")  # Python 3.10 has no co_qualname
        source = ".".join(part for part in (module, *name.split(".")) if part and part[0] != "<")
        function = _Function(code, tag_text(path), tag_text(name), tag_text(source))
    else:
        is_named = package.isidentifier() and package != "__main__" and package not in sys.stdlib_module_names
        function = _Function(code, library=package if is_named else "", tag_paths=tag_paths(package, code))
    if len(_functions) >= _MAX_FUNCTIONS:
        _functions.clear()
    _functions[id(code)] = function
    return function


def _path_of(module: str, file: object, code: CodeType) -> str | None:
    if not isinstance(file, str):  # a notebook or `python -c`, or code that a library generated
        return Path(code.co_filename).name if module == "__main__" else None
    if file not in _paths:
        _paths[file] = project_path(module, file)
    return _paths[file]
