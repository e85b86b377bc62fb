"""The diff of two 1 MB system prompts, with its changed words."""

import random
import time

import msgspec

from cacheblame.model.exchange import Exchange
from cacheblame.parsing.reader import Reader
from cacheblame_detector.diff.build import build_diff
from cacheblame_detector.diff.words import with_changed_words

SIZE = 1_000_000
dice = random.Random(0)
WORDS = [f"{dice.getrandbits(20):x}" for _ in range(5_000)]


def prose():
    return "\n".join(" ".join(dice.choices(WORDS, k=12)) for _ in range(SIZE // 71))


def edited(text, edits):
    for at in sorted(dice.sample(range(len(text)), edits), reverse=True):
        text = f"{text[:at]}#{text[at + 1 :]}"
    return text


def snapshot(system):
    request = {"model": "m", "system": system, "messages": [{"role": "user", "content": "Hello"}]}
    exchange = Exchange(url="http://127.0.0.1/v1/messages", request=msgspec.json.encode(request), time_us=0)
    return Reader("all").read(exchange)


def main():
    text, repeated, tiny = prose(), "The same line, again and again.\n" * (SIZE // 32), "a\nb\n" * (SIZE // 4)
    pairs = {
        "prose, 1 edit": (text, edited(text, 1)),
        "prose, 500 edits": (text, edited(text, 500)),
        "unrelated prose": (text, prose()),
        "one line repeated, 100 edits": (repeated, edited(repeated, 100)),
        "500,000 one-letter lines, 20 edits": (tiny, edited(tiny, 20)),
        "a single line, 20 edits": (line := text.replace("\n", " "), edited(line, 20)),
    }
    for name, texts in pairs.items():
        old, new = map(snapshot, texts)
        start = time.perf_counter()
        diff = build_diff(old, new, (old.texts() | new.texts()).get)
        lines = [line for part in diff for hunk in part.hunks for line in with_changed_words(hunk.lines)]
        print(f"{name:<38}{(time.perf_counter() - start) * 1e3:>6.0f} ms {len(lines):>6,} lines")


if __name__ == "__main__":
    main()
