"""Runs work that only reads the store in a second process, so that it takes no time from ingest and queries."""

import gc
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from cacheblame_collector.db.store import Store

LOG_FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
_WORTH_A_PROCESS_SECONDS = 0.25  # of CPU, which is about what starting one costs

A = TypeVar("A")
R = TypeVar("R")


class InChild(Generic[A, R]):
    """Calls `function(store, argument)`, for one thread. The function, its argument and its result are pickled.

    The process is started only once the work has proved heavy, so a quiet collector does without its memory. Until
    it is ready, the work goes on in this one.
    """

    def __init__(self, store: Store, function: Callable[[Store, A], R]) -> None:
        self._store, self._function = store, function
        self._busy_seconds = 0.0
        self._last_call = time.monotonic()
        self._process: _Process | None = None

    def __call__(self, argument: A) -> R:
        if self._busy_seconds > _WORTH_A_PROCESS_SECONDS and self._started().ready.is_set():
            return self._in_child(argument)
        # Work of less than a tenth of a core is forgiven, however long it goes on.
        self._busy_seconds = max(self._busy_seconds - (time.monotonic() - self._last_call) / 10, 0)
        self._last_call, start = time.monotonic(), time.thread_time()
        try:
            return self._function(self._store, argument)
        finally:
            self._busy_seconds += time.thread_time() - start

    def once(self, argument: A) -> R:
        """For work that is known to be heavy. The process ends with it, which gives its memory back."""
        try:
            return self._in_child(argument)
        finally:
            self.close()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with suppress(BrokenPipeError), process:  # which closes its pipes, and waits for it
                pass

    def _started(self) -> "_Process":
        if self._process is None:
            store = self._store
            location = store.path or store.url.render_as_string(hide_password=False)
            self._process = _Process((location, store.content, store.detector, self._function))
        return self._process

    def _in_child(self, argument: A) -> R:
        process = self._started()
        process.ready.wait()
        try:
            result, error = process.ask(argument)
        except ChildProcessError:
            self.close()
            raise
        if error:
            raise error
        answer: R = result
        return answer


class _Process(subprocess.Popen[bytes]):
    """Runs `_serve`, and ends when its input does."""

    def __init__(self, setup: object) -> None:
        # In a group of its own it is spared the terminal's Ctrl-C.
        command = [sys.executable, "-P", "-m", __name__]
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
        self.ready = threading.Event()  # or dead, which the next question finds out
        threading.Thread(target=self._set_up, args=[setup], daemon=True).start()

    def ask(self, question: object) -> Any:
        assert self.stdin and self.stdout
        try:
            self.stdin.write(pickle.dumps(question))
            self.stdin.flush()
            return pickle.load(self.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):  # ValueError: its pipes were closed
            raise ChildProcessError("its process has ended, and another will be started") from None

    def _set_up(self, setup: object) -> None:
        try:
            with suppress(ChildProcessError):
                self.ask(setup)
        finally:
            self.ready.set()


def tune_garbage_collection() -> None:
    """A batch makes many objects and no cycles, which the default thresholds would search again and again."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


def _serve() -> None:
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing that is printed gets among the answers
    logging.getLogger("cacheblame_collector").addHandler(handler := logging.StreamHandler())
    handler.setFormatter(LOG_FORMAT)
    *settings, function = pickle.load(requests)
    store = Store(*settings)
    tune_garbage_collection()
    outcome: tuple[Any, Exception | None] = None, None  # the first answer only says that it is ready
    while True:
        answers.write(pickle.dumps(outcome))
        answers.flush()
        argument = pickle.load(requests)
        try:
            outcome = function(store, argument), None
        except Exception as error:
            error.add_note("".join(traceback.format_tb(error.__traceback__)))  # which pickling would lose
            outcome = None, error


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):  # the collector has ended
        _serve()
    os._exit(0)
