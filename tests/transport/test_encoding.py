"""A sender compresses with zstd only while the collector offers it."""

from cacheblame.parsing.reader import Reader
from cacheblame.transport.http import Collector
from cacheblame.transport.uploader import Uploader
from tests.support.broken_traffic import large_system_prompt
from tests.support.operating import client_of
from tests.support.servers import Handler, Server


def test_a_changing_prompt_travels_once_in_a_post_and_an_older_collector_gets_gzip(sqlite_store):
    class Relay(Handler):
        def do_POST(self):  # noqa: N802
            body, encoding = self.read_body(), self.headers["Content-Encoding"]
            posts.append((encoding, len(body)))
            if older and encoding != "gzip":
                return self.reply(415, b"", {})
            answer = client.post(self.path, content=body, headers={"Content-Encoding": encoding})
            names = ("content-type",) if older else ("content-type", "accept-encoding")
            return self.reply(answer.status_code, answer.content, {name: answer.headers[name] for name in names})

    client, posts, older = client_of(sqlite_store), [], False
    calls = list(map(Reader("prompts").read, large_system_prompt(22, broken=True)))
    with Server(Relay) as server:
        uploader = Uploader(Collector(server.url), "prompts")
        assert [uploader.send(part).accepted for part in (calls[:10], calls[10:20])] == [10, 10]
        older = True
        assert [uploader.send([call]).accepted for call in calls[20:]] == [1, 1]
    assert [encoding for encoding, _ in posts] == ["gzip", "zstd", "zstd", "gzip", "gzip"]
    assert posts[1][1] < posts[0][1] / 8
