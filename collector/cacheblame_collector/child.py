"""Runs work that only reads the store in a second process, so that it takes no time from ingest and queries."""

import gc
import logging
import os
import pickle
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from cacheblame_collector.db.store import Store

LOG_FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
_WORTH_A_PROCESS_SECONDS = 1.0  # of CPU, which is about what starting one costs

A = TypeVar("A")
R = TypeVar("R")


class InChild(Generic[A, R]):
    """Calls `function(store, argument)`, for one thread. The function, its argument and its result are pickled.

    The process is started only once the work has proved heavy, so a quiet collector does without its memory.
    """

    def __init__(self, store: Store, function: Callable[[Store, A], R]) -> None:
        self._store, self._function = store, function
        self._busy_seconds = 0.0
        self._last_call = time.monotonic()
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, argument: A) -> R:
        if self._busy_seconds > _WORTH_A_PROCESS_SECONDS:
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

    def _in_child(self, argument: A) -> R:
        messages: list[object] = [argument]
        if self._process is None:
            # In a session of its own it is spared the terminal's Ctrl-C. It ends when its input does.
            command = [sys.executable, "-P", "-m", __name__]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
            location = self._store.path or self._store.url.render_as_string(hide_password=False)
            messages.insert(0, (location, self._store.content, self._store.detector, self._function))
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        try:
            requests.write(b"".join(map(pickle.dumps, messages)))
            requests.flush()
            result, error = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            raise ChildProcessError("its process has ended, and another will be started") from None
        if error:
            raise error
        answer: R = result
        return answer


def _serve() -> None:
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing that is printed gets among the answers
    logging.getLogger("cacheblame_collector").addHandler(handler := logging.StreamHandler())
    handler.setFormatter(LOG_FORMAT)
    *settings, function = pickle.load(requests)
    store = Store(*settings)
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    while True:
        argument = pickle.load(requests)
        outcome: tuple[Any, Exception | None]
        try:
            outcome = function(store, argument), None
        except Exception as error:
            error.add_note("".join(traceback.format_tb(error.__traceback__)))  # which pickling would lose
            outcome = None, error
        answers.write(pickle.dumps(outcome))
        answers.flush()


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):  # the collector has ended
        _serve()
    os._exit(0)
