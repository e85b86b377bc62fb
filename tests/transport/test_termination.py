"""SIGTERM, in real processes."""

import signal

from tests.support.programs import run_application


def test_the_last_calls_are_sent_and_the_signal_still_kills(provider, delivered):
    ended = run_application(
        provider,
        """
        import atexit
        atexit.register(print, "atexit")
        try:
            call("last")
            os.kill(os.getpid(), signal.SIGTERM)
            threading.Event().wait(60)
        finally:
            print("finally")
        """,
    )
    assert ended == (-signal.SIGTERM, "", "")
    assert [snapshot.tags["conversation"] for snapshot in delivered()] == ["last"]


def test_an_applications_own_handler_decides_how_it_exits(provider, delivered):
    ended = run_application(
        provider,
        """
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        call("ignoring")
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_IGN
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        call("chaining")
        previous = signal.signal(signal.SIGTERM, lambda *arguments: previous(*arguments))
        signal.raise_signal(signal.SIGTERM)
        os._exit(7)
        """,
    )
    assert ended == (7, "", "")
    assert len(delivered()) == 2


def test_a_forked_child_has_the_handler_only_once_it_makes_calls(provider, delivered):
    ended = run_application(
        provider,
        """
        call("parent")
        with multiprocessing.get_context("fork").Pool(1) as pool:  # leaving the block terminates the worker
            assert pool.apply(signal.getsignal, [signal.SIGTERM]) is signal.SIG_DFL
            pool.apply(exec, ["import __main__; __main__.call('worker')"])
        """,
    )
    assert ended == (0, "", "")
    assert sorted(snapshot.tags["conversation"] for snapshot in delivered()) == ["parent", "worker"]
