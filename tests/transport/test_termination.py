"""SIGTERM, in real processes."""

import signal
import sys

import pytest

from tests.support.programs import run_application

# Native calls that last for minutes and run no Python handler. The first holds the GIL, and the second does not.
HOLDS_THE_GIL = "sum(range(10**12))"
RELEASES_THE_GIL = "__import__('hashlib').pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)"


def conversations(delivered):
    return sorted(snapshot.tags["conversation"] for snapshot in delivered())


@pytest.mark.parametrize("then", ["threading.Event().wait(60)", "while True: pass", RELEASES_THE_GIL])
def test_the_last_calls_are_sent_and_the_signal_still_kills(then, provider, delivered):
    ended = run_application(
        provider,
        f"""
        import atexit, cacheblame.transport.worker
        cacheblame.transport.worker._SHORT_LINGER_SECONDS = 600
        atexit.register(print, "atexit")
        try:
            (thread := threading.Thread(target=call, args=["last"])).start()
            thread.join()
            os.kill(os.getpid(), signal.SIGTERM)
            {then}
        finally:
            print("finally")
        """,
    )
    assert ended == (-signal.SIGTERM, "", "")
    assert conversations(delivered) == ["last"]


def test_a_program_that_ends_while_the_signal_is_held_back_still_dies_of_it(provider, delivered):
    assert run_application(provider, "call('last'); os.kill(os.getpid(), signal.SIGTERM)") == (-signal.SIGTERM, "", "")
    assert conversations(delivered) == ["last"]


@pytest.mark.parametrize("collector", ["up", "down"])
def test_with_nothing_to_deliver_the_signal_kills_inside_any_native_call(collector, provider, delivered, no_collector):
    ended = run_application(
        provider,
        f"""
        from cacheblame.transport.termination import sigterm_kills
        call("earlier")
        while not sigterm_kills():
            threading.Event().wait(0.01)
        os.kill(os.getpid(), signal.SIGTERM) or {HOLDS_THE_GIL}
        """,
        **({"CACHEBLAME_URL": no_collector} if collector == "down" else {}),
    )
    assert ended == (-signal.SIGTERM, "", "")


def test_an_applications_own_handler_decides_how_it_exits(provider, delivered):
    ended = run_application(
        provider,
        """
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        call("ignoring")
        signal.raise_signal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        call("before the handler")
        assert signal.signal(signal.SIGTERM, lambda *_: os._exit(7)) is signal.SIG_DFL
        call("after the handler")
        cacheblame.flush(30)
        signal.raise_signal(signal.SIGTERM)
        """,
    )
    assert ended == (7, "", "")
    assert len(delivered()) == 3


def test_a_child_that_runs_away_after_a_call_is_terminated_and_a_pool_loses_no_call(provider, delivered):
    ended = run_application(
        provider,
        f"""
        import cacheblame.transport.senders
        cacheblame.transport.senders._WORKER_SECONDS = 30  # for a busy machine
        call("parent")
        forking = multiprocessing.get_context("fork")
        with forking.Pool(1) as pool:  # leaving the block terminates the worker
            pool.apply(exec, ["import __main__; __main__.call('worker')"])

        def run_away():
            call("runaway")
            os.write(says_so, b"x")
            {HOLDS_THE_GIL}

        has_called, says_so = os.pipe()
        (child := forking.Process(target=run_away)).start()
        os.read(has_called, 1)
        child.terminate()
        child.join(30)
        child.kill()
        print(child.exitcode)
        """,
    )
    assert ended == (0, f"{-signal.SIGTERM}\n", "")
    assert conversations(delivered) in (["parent", "worker"], ["parent", "runaway", "worker"])


def test_a_signal_to_a_child_that_has_only_just_been_forked_does_not_reach_its_parent(provider, delivered):
    ended = run_application(
        provider,
        """
        os.register_at_fork(after_in_child=lambda: os.kill(os.getpid(), signal.SIGTERM))  # runs before the hook's own
        import cacheblame.transport.worker
        cacheblame.transport.worker._SHORT_LINGER_SECONDS = 600
        call("parent")
        print(os.waitstatus_to_exitcode(os.waitpid(os.fork() or os._exit(0), 0)[1]))
        """,
    )
    assert ended == (0, f"{-signal.SIGTERM}\n", "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows the threads")
def test_a_signal_that_lands_on_a_native_librarys_thread_still_kills(provider, delivered):
    """The kernel picks another thread while the main one blocks signals, as it does to start a subprocess."""
    ended = run_application(
        provider,
        """
        import ctypes, cacheblame.transport.worker
        cacheblame.transport.worker._SHORT_LINGER_SECONDS = 600
        libc, native = ctypes.CDLL(None), ctypes.c_void_p()
        libc.pthread_create(ctypes.byref(native), None, libc.pause, None)
        call("last")
        libc.pthread_kill(native, signal.SIGTERM)
        threading.Event().wait(10)
        """,
    )
    assert ended == (-signal.SIGTERM, "", "")
