import json
import subprocess
import sys

import pytest

from tests.support.captures import analyzed, save


def export(number, parent, attributes):
    times = {
        "startTimeUnixNano": str(1_799_000_000 * 10**9 - number),
        "endTimeUnixNano": 1_799_000_001 * 10**9 + number * 1_000,
    }
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    span = {"traceId": "ab" * 16, "spanId": f"{number:016x}", "parentSpanId": f"{parent:016x}", "attributes": listed}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span | times]}]}]}


def test_nested_spans_in_any_rows_count_once_without_the_protobuf_library(tmp_path):
    usage = {"gen_ai.usage.input_tokens": "100", "gen_ai.usage.output_tokens": "7"}
    path = save(tmp_path / "traces.json", [export(3, 9, usage), export(1, 2, usage), export(2, 3, {})])
    script = "import sys; sys.modules['google.protobuf'] = None\nfrom cacheblame_cli.main import main\nmain()"
    done = subprocess.run([sys.executable, "-c", script, "analyze", path, "--json"], capture_output=True, check=True)
    assert json.loads(done.stdout)["summary"]["requests"] == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "otlp-claude-code-1h.json": {"cause": "model_changed", "cost_usd": 1.21},
        "otlp-litellm-async.json": {"requests": 1, "hit_rate": None, "cost_usd": None},
        "otlp-openllmetry-bedrock.json": {"input_tokens": 30_000},
        "otlp-vercel6.json": {"cache_read_tokens": 98_000, "cost_usd": 0.03555},
        "codex-rollout.jsonl.zst": {"requests": 1},
    }.items(),
)
def test_the_numbers_agree_with_their_sources(shared, name, expected):
    report = analyzed(shared / "data" / "mismatches" / name)
    found = next(iter(report["incidents"]), {}) | report["summary"]
    assert {field: found[field] for field in expected} == pytest.approx(expected)
