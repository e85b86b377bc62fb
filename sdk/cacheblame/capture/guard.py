"""Keeps the hook's own errors from the application."""

from collections.abc import Callable


class ErrorGuard:
    """A `with` block whose errors are reported and not raised. Interrupts pass through."""

    def __init__(self, report: Callable[[Exception], None]) -> None:
        self._report = report

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, Exception):
            self._report(error)
        return isinstance(error, Exception)
