"""Predicts a test's cache breaks from its requests alone, since a mock's usage means nothing."""

from msgspec.structs import replace

from cacheblame.client import client
from cacheblame.model.exchange import Exchange
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.body import Body
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.reader import Reader
from cacheblame.parsing.values import label
from cacheblame_cli.blame.captured import CapturedBriefs
from cacheblame_cli.blame.output import print_suspect
from cacheblame_cli.terminal import open_console, print_finding, printable
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from cacheblame_detector.formatting import counted
from cacheblame_detector.results import CAUSES, Finding

_NO_REQUEST = (
    "cache_check saw no successful model call, so it checked nothing. It watches HTTP: mock the client's transport "
    "or its server rather than its methods."
)


class CacheCheck:
    def __init__(self) -> None:
        self._exchanges: dict[tuple[int, bytes], Exchange] = {}
        self._allowed: set[str] = set()

    def allow(self, *causes: str) -> None:
        """Lets breaks with these causes pass."""
        if unknown := set(causes) - set(CAUSES):
            raise ValueError(f"No such cause: {', '.join(sorted(unknown))}. The causes are {', '.join(CAUSES)}.")
        self._allowed.update(causes)

    def findings(self) -> list[Finding]:
        """The breaks predicted so far, allowed or not."""
        return analyze(self._snapshots(), Detector(), predict=True).findings

    def record(self, exchange: Exchange) -> None:
        # An open stream can be handed over more than once.
        self._exchanges[exchange.time_us, bytes(exchange.request)] = exchange

    def complaint(self) -> str | None:
        try:
            snapshots = self._snapshots()
        except UnreadableError as error:
            return f"cache_check could not read a request: {printable(error)}"
        if not snapshots:
            return _NO_REQUEST
        analysis = analyze(snapshots, Detector(), predict=True)
        breaks = [found for found in analysis.findings if found.owner == "app" and found.cause not in self._allowed]
        if not breaks:
            return None
        console, briefs = open_console(), CapturedBriefs(snapshots, analysis.incidents, breaks)
        with console.capture() as report:
            shown = {found.incident_id: found for found in reversed(breaks)}
            for finding in reversed(shown.values()):
                print_finding(console, finding)
                print_suspect(console, briefs.suspect(finding.incident_id))
        return (
            f"Prediction, from the requests alone: {len(breaks)} of {counted(len(snapshots), 'request')} would miss "
            f"the prompt cache. The first of each kind:\n\n{report.get()}"
        )

    def _snapshots(self) -> list[Snapshot]:
        client.deliver_open_streams()
        reader = Reader("all")
        started = sorted(self._exchanges.values(), key=lambda exchange: exchange.time_us)
        snapshots = (reader.read(_as_asked(exchange, number)) for number, exchange in enumerate(started, 1))
        return [snapshot for snapshot in snapshots if snapshot]


def _as_asked(exchange: Exchange, number: int) -> Exchange:
    """Without what a test may have made up: the clock, and the id and model that a mock answers with."""
    model = label(Body.parse(exchange.request).value("model"))
    return replace(
        exchange,
        id=f"request {number}",
        time_us=number,
        untimed_capture=1,
        duration_ms=None,
        response_headers={},
        dimensions=({"model": model} if model else {}) | exchange.dimensions,
    )
