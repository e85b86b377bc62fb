"""Fingerprints and ids as the first release computed them. Databases and running hooks hold these values.

If a test here fails, restore the old value, or raise FINGERPRINT_VERSION. Never update golden.json to match.
"""

import json
from pathlib import Path

import msgspec
import pytest

from cacheblame.model.content import CONTENT_LEVELS
from cacheblame.model.fingerprints import FINGERPRINT_VERSION, fingerprint
from cacheblame.model.prompt import Block, node_id
from tests.support.wire import read

CASES = json.loads(Path(__file__).with_name("golden.json").read_bytes())


def in_hex(numbers):
    return [f"{number:016x}" for number in numbers]


def test_fingerprints_of_plain_values():
    assert FINGERPRINT_VERSION == 1
    assert fingerprint("") == 0x50813B741C7A2E9A
    assert fingerprint("é😀") == 0x530F990A1BC5CC90
    assert fingerprint({"b": 1, "a": [1.5, None, True]}) == 0x4569695F6A289102
    assert fingerprint("a", 7) == 0xC7AC01C1E541EF6


@pytest.mark.parametrize("content", CONTENT_LEVELS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["url"].rpartition("/")[2])
def test_blocks_prefixes_and_nodes_of_each_wire_format(case, content):
    snapshot, expected = read(case["url"], json.dumps(case["request"]).encode(), content=content), case["expected"]
    for section, tip in snapshot.sections.items():
        assert in_hex(block.fingerprint for block in tip.all_blocks()) == expected["blocks"][section]
        assert in_hex([tip.prefix]) == [expected["prefixes"][section]]
        assert in_hex(node.id for node in tip.ancestry())[::-1] == expected["nodes"][section]
    if content == "all":
        assert in_hex(sorted(snapshot.digest_texts)) == expected["digests"]


def test_a_field_added_to_blocks_changes_no_node_id():
    wider = msgspec.defstruct("Wider", [("added", str, "")], bases=(Block,), frozen=True)
    assert node_id(7, (wider(1, "text", "system", 3, added="new"),)) == node_id(7, (Block(1, "text", "system", 3),))
