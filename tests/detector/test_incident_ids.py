"""Mutes and links are stored by incident id, so these values change only together with a migration."""

import pytest
from msgspec.structs import replace

from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from tests.detector import test_faults
from tests.support.scenes import Scene

# The script of a fault, the key of its place, and the id of its incident.
GOLDEN = [
    ("short_prefix_on_haiku", "claude-haiku-4-5", "6bc84abc7e62"),
    ("history_summarised", "", "2793a785add7"),
    ("parallel_cold_start", "", "0d423a3270db"),
    ("idle_while_the_system_prompt_also_changes", "", "7c2164aeb70f"),
    ("many_turns_at_once", "", "56dd958fc5fa"),
    ("the_marker_leaves_the_messages", "behind", "e93f614be762"),
    ("the_only_marker_is_on_the_question", "changing", "93a0df74ba54"),
    ("markers_vanish", "", "5c59724e12f4"),
    ("first_image_arrives", "first image", "350f584c5877"),
    ("old_images_dropped", "media", "04ad2a2fdac3"),
    ("parallel_results_reordered", "order", "acb882989637"),
    ("reminder_moves_to_the_newest_message", "text", "da2ed3251ffb"),
    ("result_trimmed_while_a_harmless_beta_appears", "tool_result", "a22322a3f977"),
    ("tool_input_re_encoded", "tool_use", "9f6126880205"),
    ("sliding_window", "window", "0c25c74d600f"),
    ("model_switched", "", "33f53886bc1a"),
    ("workspace_rotated", "workspace", "545fa510ee9d"),
    ("side_requests_at_low_effort", "effort", "5e860a283bd2"),
    ("output_schema_added", "output_format", "4eb3281068fb"),
    ("system_edited", "block 0", "b0aca2d8c4ea"),
    ("system_blocks_pile_up", "blocks", "8dcb048f1507"),
    ("schema_keys_reordered_in_one_tool_after_another", "key order", "f0f775dc0517"),
    ("tools_shuffled", "order", "706c0c018395"),
    ("tools_load_late", "set", "6e5a814a63ea"),
    ("user_name_in_a_tool_of_every_conversation", "tool tool_0", "66607021709a"),
    ("schema_edited", "tool tool_1", "28c68e048bb6"),
    ("evicted_as_max_tokens_changes", "", "7463f928c63d"),
]


@pytest.mark.parametrize(("script", "place", "incident_id"), GOLDEN)
def test_each_place_keeps_its_key_and_its_incident_id(script, place, incident_id):
    scene = Scene()
    getattr(test_faults, script)(scene, scene.agent())
    finding = scene.report("none").findings[0]
    assert (finding.place, finding.incident_id) == (place, incident_id)


@pytest.mark.parametrize(
    ("diagnosis", "place"),
    [
        ("model_changed", "reported: the model"),
        ("tools_changed", "reported: the tools"),
        ("system_changed", "reported: the system prompt"),
        ("input_changed", "reported: earlier messages"),
        ("prompt_cache_key_changed", "reported: the cache key"),
        ("reasoning_effort_changed", "reported: the effort"),
    ],
)
def test_a_cause_that_the_provider_reports_keeps_its_key(diagnosis, place):
    scene = Scene()
    agent = scene.agent()
    agent.run(1)
    scene.evict()
    agent.step()
    *earlier, last = scene.snapshots()
    [finding] = analyze([*earlier, replace(last, diagnosis=diagnosis)], Detector()).findings
    assert finding.place == place
