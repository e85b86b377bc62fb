"""Runs a program as if nothing stood between it and its caller: the same terminal, signals and exit status."""

import os
import resource
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

import click

_FROM_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
_AWAITED = {*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGCHLD}


class Program:
    """Start it before any thread, so that they all inherit the blocked signals and only `wait` receives those."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], *, to_stderr: bool) -> None:
        signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS discards a signal that has no handler
        self._restore_signals = partial(
            signal.pthread_sigmask, signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        )
        try:
            self._process = subprocess.Popen(
                command,
                env=environment,
                stdout=sys.stderr if to_stderr else None,
                close_fds=False,  # those that this process inherited; its own are closed on exec anyway
                preexec_fn=self._restore_signals,
            )
        except OSError as error:
            self._restore_signals()
            click.echo(f"cacheblame: cannot run {command[0]}: {error.strerror}", err=True)
            sys.exit(127 if isinstance(error, FileNotFoundError) else 126)  # as a shell does

    def wait(self) -> int:
        """Passes signals on until the program ends. Returns its exit code, or minus the signal that killed it."""
        while (status := self._process.poll()) is None:
            number, from_terminal = _next_signal()
            if number != signal.SIGCHLD and not from_terminal:  # the terminal sends the program its own
                self._process.send_signal(number)
        self._restore_signals()
        return status


def exit_as(status: int) -> NoReturn:
    if status < 0:
        sys.stdout.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump of this process would replace the program's
        with suppress(OSError):  # SIGKILL can have no handler
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


def _next_signal() -> tuple[int, bool]:
    if sys.platform == "darwin":  # which does not say who sent it
        number = signal.sigwait(_AWAITED)
        return number, number in _FROM_KEYBOARD
    info = signal.sigwaitinfo(_AWAITED)
    return info.si_signo, info.si_signo in _FROM_KEYBOARD and info.si_code > 0  # a positive code is the kernel's
