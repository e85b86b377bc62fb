"""Taking the calls of this process for oneself, as a test does."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from cacheblame.hooks.delivery import observers
from cacheblame.hooks.recording import Recording, deliver_open_streams
from cacheblame.hooks.settings import read_settings
from cacheblame.integrations.httpx import watching_every_client
from cacheblame.model.exchange import Exchange


@contextmanager
def observe(callback: Callable[[Exchange], object], *, unwatched: bool = False) -> Iterator[None]:
    """Hands `callback` the successful calls that watched clients start inside the block, in any thread.

    They reach no collector. With `unwatched`, so do the calls of every other client that is built on httpx2.
    """

    def observer(recording: Recording) -> None:
        callback(recording.exchange())

    with ExitStack() as stack:
        if unwatched:
            stack.enter_context(watching_every_client(read_settings()))
        observers.append(observer)
        stack.callback(observers.remove, observer)
        stack.callback(deliver_open_streams)
        yield
