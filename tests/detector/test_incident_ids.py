"""Mutes and links are stored by incident id, so these values change only together with a migration."""

import pytest
from msgspec.structs import replace

from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from tests.detector import test_faults
from tests.support.scenes import Scene

# The script of a fault, the key of its place, and the id of its incident.
GOLDEN = [
    ("short_prefix_on_haiku", "claude-haiku-4-5", "3328405d383d"),
    ("history_summarised", "", "2409b97041d2"),
    ("parallel_cold_start", "", "1b9976258c44"),
    ("idle_while_the_system_prompt_also_changes", "", "63e747a90dc7"),
    ("many_turns_at_once", "", "78062ac2101c"),
    ("the_marker_leaves_the_messages", "behind", "7da87f775fb1"),
    ("the_only_marker_is_on_the_question", "changing", "9b3f560ffe78"),
    ("markers_vanish", "", "fda416d01ca5"),
    ("first_image_arrives", "first image", "d0653eb2da46"),
    ("old_images_dropped", "media", "1631b111bc40"),
    ("parallel_results_reordered", "order", "2393d7c0767c"),
    ("reminder_moves_to_the_newest_message", "text", "6701843f83ec"),
    ("result_trimmed_while_a_harmless_beta_appears", "tool_result", "c7f7ecbd9b91"),
    ("tool_input_re_encoded", "tool_use", "ea321525d126"),
    ("sliding_window", "window", "419ea7252381"),
    ("model_switched", "", "e96261201091"),
    ("workspace_rotated", "workspace", "e72eaddc54d6"),
    ("side_requests_at_low_effort", "effort", "693eb525984b"),
    ("output_schema_added", "output_format", "083a65e8b853"),
    ("system_edited", "block 0", "3cf93bad4e28"),
    ("system_blocks_pile_up", "blocks", "1ea6a6dbf8f0"),
    ("schema_keys_reordered_in_one_tool_after_another", "key order", "239e0c8d0b46"),
    ("tools_shuffled", "order", "e39c418ac745"),
    ("tools_load_late", "set", "b8695fecef7c"),
    ("user_name_in_a_tool_of_every_conversation", "tool tool_0", "77ce49757ecd"),
    ("schema_edited", "tool tool_1", "03a3dfb0bbcc"),
    ("evicted_as_max_tokens_changes", "", "23eedf89ebdd"),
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
