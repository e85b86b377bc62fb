"""Wraps the methods of libraries, without importing any that the application does not."""

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from cacheblame.integrations.base import UnsupportedError

Method = Callable[..., Any]
Callback = Callable[[ModuleType], None]


def wrap(owner: type | ModuleType, name: str, make_wrapper: Callable[[Method], Method]) -> None:
    """Replaces a method with `make_wrapper(method)`, unless that has been done. Raises `UnsupportedError`."""
    if not callable(method := getattr(owner, name, None)):
        raise UnsupportedError(f"{owner.__name__} has no method {name}.")
    if not hasattr(method, "_cacheblame"):  # `wraps` hands the mark on to whatever wraps the wrapper
        wrapper: Any = wraps(method)(make_wrapper(method))
        wrapper._cacheblame = True
        setattr(owner, name, wrapper)


def when_imported(name: str, callback: Callback) -> None:
    """Calls back with the module: now if it is loaded, and else as soon as it is."""
    if module := sys.modules.get(name):
        callback(module)
        return
    if not (finder := next((each for each in sys.meta_path if isinstance(each, _Finder)), None)):
        sys.meta_path.insert(0, finder := _Finder())
    finder.callbacks.setdefault(name, set()).add(callback)


class _Finder:
    """Lets the other finders find a module, and steps in only after it has run."""

    def __init__(self) -> None:
        self.callbacks: dict[str, set[Callback]] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (callbacks := self.callbacks.pop(name, None)):  # taken out, since the search below comes here again
            return None
        try:
            spec: Any = find_spec(name)
        finally:
            self.callbacks[name] = callbacks
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, callbacks)
        return spec  # type: ignore[no-any-return]


class _Loader:
    def __init__(self, loader: Any, callbacks: set[Callback]) -> None:
        self._loader, self._callbacks = loader, callbacks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for callback in self._callbacks.copy():
            callback(module)
