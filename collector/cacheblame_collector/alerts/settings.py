"""Where each project's alerts go, and when. Target URLs are secrets: they stay in memory, and no message quotes one."""

import re
import tomllib
from dataclasses import dataclass, field
from typing import Annotated, get_args

import httpx2
import msgspec

from cacheblame_collector.alerts.messages import Target


class ProjectAlerting(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the settings file. What it leaves out is as for other projects, and an empty URL is no target."""

    webhook: str | None = None
    slack: str | None = None
    min_usd: Annotated[float, msgspec.Meta(ge=0, le=1e9)] | None = None
    digest: bool | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    projects: dict[str, object] = {}


@dataclass(frozen=True)
class Alerting:
    targets: dict[Target, str] = field(default_factory=dict, repr=False)  # their URLs
    settle_seconds: float = 10  # in which a late arrival can still withdraw a finding unseen
    quiet_minutes: float = 30  # without a finding, before an incident counts as recovered
    service_url: str = ""  # for links
    min_usd: float = 0  # that an incident must lose within a day before it alerts
    digest: bool = True
    projects: dict[str, ProjectAlerting] = field(default_factory=dict, repr=False)

    def targets_of(self, project: str) -> dict[Target, str]:
        own = self._own(project)
        urls = {
            kind: self.targets.get(kind) if (url := getattr(own, kind)) is None else url for kind in get_args(Target)
        }
        return {kind: url for kind, url in urls.items() if url}

    def min_usd_of(self, project: str) -> float:
        return self.min_usd if (own := self._own(project).min_usd) is None else own

    def has_digest(self, project: str) -> bool:
        return self.digest if (own := self._own(project).digest) is None else own

    @property
    def destinations(self) -> set[tuple[Target, str]]:
        """Every target of any project."""
        return {*self.targets.items(), *(each for name in self.projects for each in self.targets_of(name).items())}

    def _own(self, project: str) -> ProjectAlerting:
        return self.projects.get(project) or ProjectAlerting()


def target_url(url: str) -> str:
    """Raises a `ValueError` that does not repeat the URL."""
    try:
        parsed = httpx2.URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return str(parsed)
    except (httpx2.InvalidURL, UnicodeError):
        pass
    raise ValueError("expected an http:// or https:// URL")


def read_projects(text: str) -> dict[str, ProjectAlerting]:
    """Reads the alert settings file. Raises `ValueError`."""
    try:
        tables = msgspec.convert(tomllib.loads(text), _File).projects
    except tomllib.TOMLDecodeError as error:  # its message may quote the file
        raise ValueError(f"it is not valid TOML {''.join(re.findall(r'[(]at [^()]*[)]$', str(error)))}") from None
    projects = {}
    for name, table in tables.items():
        try:
            own = msgspec.convert(table, ProjectAlerting)
            urls = {kind: target_url(url) for kind in get_args(Target) if (url := getattr(own, kind))}
        except ValueError as error:
            raise ValueError(f"project {name!r}: {error}") from None
        projects[name] = msgspec.structs.replace(own, **urls)
    return projects
