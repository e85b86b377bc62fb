"""Sends the last calls when SIGTERM ends the process, as it does when a container stops."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress


class TerminationHandler:
    """Takes the place of SIGTERM's default action, which skips `atexit`: it flushes, then lets the signal kill.

    An application's own handler is never replaced, and one that is set later replaces this.
    """

    def __init__(self, flush: Callable[[], object]) -> None:
        self._flush = flush

    @property
    def is_installed(self) -> bool:
        return isinstance(signal.getsignal(signal.SIGTERM), TerminationHandler)

    def install(self) -> None:
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            with suppress(ValueError):  # only the main thread can set a handler
                signal.signal(signal.SIGTERM, self)

    def uninstall(self) -> None:
        if self.is_installed:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def __call__(self, *_: object) -> None:
        if not self.is_installed:  # the application's handler called its predecessor, and decides itself when to exit
            self._flush()
            return
        self.uninstall()  # a second signal kills at once
        try:
            self._flush()
        finally:
            os.kill(os.getpid(), signal.SIGTERM)
        self.install()  # a container's first process survives the default action
