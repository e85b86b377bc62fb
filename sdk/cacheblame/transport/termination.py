"""Lets the last calls out before SIGTERM ends the process, as it does when a container stops.

A handler from `signal.signal` will not do. Python runs it only between the main thread's bytecodes, so a process
inside a long native call could not be stopped, and only the main thread can set or remove it. `faulthandler` has a
handler in C that any thread can set and remove. It writes a traceback, which here only serves to wake a thread.
"""

import _thread
import faulthandler
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

EXIT_SECONDS = 2.0  # the longest that a collector can delay the program's exit

_current_handler: Callable[[int], int | None] | None = None  # the kernel's, by address; None stands for the default
with suppress(ImportError, AttributeError):  # Windows has no SIGTERM to speak of, and some builds have no ctypes
    import ctypes

    if hasattr(faulthandler, "register"):
        _current_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))


def sigterm_kills() -> bool:
    """Whether SIGTERM has its default action now."""
    return bool(_current_handler and not _current_handler(signal.SIGTERM))


def _has_native_threads() -> bool:
    """Whether a library such as NumPy or gRPC runs threads of its own. Only Linux tells.

    Such a thread gets the signal while the main one blocks it, as it does to start a subprocess. It has no traceback
    to write, so the signal would be lost. Asking for all threads' tracebacks can crash the process.
    """
    try:
        threads = os.stat("/proc/self/task").st_nlink - 2  # noqa: PTH116 (this runs on the application's thread)
    except OSError:
        return False
    return threads > _thread._count() + 1


class SigtermDelay:
    """While calls are unsent, a SIGTERM that would kill the process is held back until `flush` has returned.

    At all other times the signal has its default action. An application's own handler is never replaced.
    """

    def __init__(self, has_unsent: Callable[[], bool], flush: Callable[[], object]) -> None:
        self._has_unsent, self._flush = has_unsent, flush
        self._lock = threading.RLock()  # the garbage collector can finish a call while this thread holds it
        self._sockets: tuple[socket.socket, ...] = ()  # the end that the thread reads, and the handler's
        self._thread = threading.Thread(target=self._await_signal, name="cacheblame-sigterm", daemon=True)
        self._handler: int | None = None  # while it is set
        self._is_flushing = self._is_closed = False

    @property
    def is_active(self) -> bool:
        return bool(self._handler and _current_handler and _current_handler(signal.SIGTERM) == self._handler)

    def begin(self) -> None:
        """Call after a record is queued."""
        if self._is_flushing and threading.current_thread() is not self._thread:
            self._thread.join(EXIT_SECONDS)  # the application should make no further calls, which would be lost
        with self._lock:
            if self._handler or self._is_closed or not (_current_handler and sigterm_kills() and self._has_unsent()):
                return
            if _has_native_threads():
                return
            if not self._sockets:
                self._start_thread()
            faulthandler.unregister(signal.SIGTERM)  # or it would not notice that its handler has been replaced
            faulthandler.register(signal.SIGTERM, self._sockets[1].fileno(), all_threads=False)
            self._handler = _current_handler(signal.SIGTERM)

    def end_if_sent(self) -> None:
        with self._lock:
            if not self._has_unsent():
                self._end()

    def close(self) -> None:
        """Holds back no more signals, and lets one that has come meanwhile kill the process."""
        with self._lock, suppress(OSError):  # the sockets have been closed
            self._is_closed = True
            self._end()
            if self._sockets:
                self._sockets[1].shutdown(socket.SHUT_WR)
                if self._wait_for_traceback():
                    os.kill(os.getpid(), signal.SIGTERM)
        for each in self._sockets:
            each.close()

    def _before_fork(self) -> None:
        """A child must not have the handler even for a moment, or a signal to the child would kill its parent."""
        self._lock.acquire()
        self._end()

    def _after_fork(self) -> None:
        with suppress(RuntimeError):  # the fork began before `_before_fork` was registered
            self._lock.release()
        self.begin()

    def _abandon(self) -> None:
        self._is_closed, self._is_flushing, self._lock = True, False, threading.RLock()
        for each in self._sockets:
            each.close()

    def _end(self) -> None:
        if self.is_active:
            faulthandler.unregister(signal.SIGTERM)
        self._handler = None

    def _start_thread(self) -> None:
        self._is_closed = True  # unless all of this succeeds
        self._sockets = reading, writing = socket.socketpair()
        reading.setblocking(True)  # whatever default timeout the application has set
        writing.setblocking(False)
        self._thread.start()
        os.register_at_fork(before=self._before_fork, after_in_parent=self._after_fork, after_in_child=self._abandon)
        self._is_closed = False

    def _await_signal(self) -> None:
        try:
            if self._wait_for_traceback():
                self._is_flushing = True
                self._flush()
        finally:
            self.close()

    def _wait_for_traceback(self) -> bool:
        """False once none can come."""
        with suppress(OSError):
            return bool(self._sockets[0].recv(1, socket.MSG_PEEK))
        return False
