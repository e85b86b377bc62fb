"""Commands that pages offer for pasting. Only a viewer on the collector's machine is shown its paths."""

import shlex
import sys
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import msgspec

from cacheblame_collector.db.store import Store


def program(local: bool) -> str:
    """A virtual environment, such as the one that `make run` creates, does not put the command on the path."""
    script = Path(sys.executable).with_name("cacheblame")
    return shlex.quote(str(script)) if local and script.exists() else "cacheblame"


def package(local: bool) -> str:
    """What to give to `pip install`: the checkout, wheel or git URL that the collector was installed from."""
    origin = msgspec.json.decode(distribution("cacheblame").read_text("direct_url.json") or "{}")
    if not (local and origin):
        return "PATH/TO/CACHEBLAME"
    if repository := origin.get("vcs_info"):
        return shlex.quote(f"{repository['vcs']}+{origin['url']}@{repository['commit_id']}")
    url = urlsplit(origin["url"])
    return shlex.quote(url2pathname(url.path) if url.scheme == "file" else origin["url"])


def key_command(store: Store, role: str, local: bool) -> str:
    """It names the database, since a key that is made in another one opens nothing here."""
    return f"{program(local)} keys create --role {role} --database {_database(store) if local else 'PATH_OR_URL'}"


def _database(store: Store) -> str:
    if store.path:
        return shlex.quote(str(store.path))
    url = store.url.set(drivername="postgresql").difference_update_query(["password", "sslpassword"])
    return shlex.quote(url.render_as_string(hide_password=True).replace(":***@", ":PASSWORD@"))
