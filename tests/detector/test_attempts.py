"""An attempt that got no answer may have written the cache, which must not hide a break from its retry."""

import pytest

from tests.support.scenes import Scene


def timed_out_and_retried(agent, attempts=1, **options):
    for _ in range(attempts):
        agent.send(unanswered=True, response=None, **options)
        options = {}
    return agent.send()


@pytest.mark.parametrize("attempts", [1, 3])
def test_the_break_that_an_attempt_paid_for_is_reported_on_its_retry(attempts):
    def play(attempts):
        scene = Scene()
        agent = scene.agent()
        previous = agent.run(2)[-1]
        agent.system = f"It is 10:15.\n{agent.system}"
        agent.call()
        retry = timed_out_and_retried(agent, attempts)
        [finding] = scene.report().findings
        assert (finding.request_id, finding.baseline_id, finding.cause) == (retry, previous, "system_changed")
        return finding

    hidden, plain = play(attempts), play(0)
    assert (hidden.lost_tokens, hidden.lost_usd) == (plain.lost_tokens, pytest.approx(plain.lost_usd))
    assert "An attempt that got no answer" in " ".join(hidden.evidence)


def test_a_clock_in_one_shot_requests_is_not_hidden_either():
    scene = Scene()
    first, retries = scene.agent(), []
    for minute in range(3):
        agent = scene.agent(like=first)
        agent.system = f"It is 10:1{minute}.\n{agent.system}"
        retries.append(timed_out_and_retried(agent))
    assert [(each.request_id, each.cause) for each in scene.report().findings] == [
        (id, "system_changed") for id in retries[1:]
    ]


def test_an_expiry_that_an_attempt_paid_for_is_reported():
    scene = Scene()
    agent = scene.agent()
    agent.run(1)
    agent.call()
    retry = timed_out_and_retried(agent, after=900)
    assert [(each.request_id, each.cause) for each in scene.report().findings] == [(retry, "expired")]


def test_healthy_retries_have_no_finding():
    scene = Scene()
    first = scene.agent()
    for agent in (first, scene.agent(like=first)):
        for _ in range(3):
            timed_out_and_retried(agent)
            agent.call()
    assert scene.report().findings == []


def test_a_retry_with_a_new_clock_is_compared_with_the_last_answered_request():
    scene = Scene()
    agent = scene.agent()
    body, previous = agent.system, agent.run(1)[-1]
    agent.call()
    agent.system = f"It is 10:15.\n{body}"
    agent.send(unanswered=True, response=None)
    agent.system = f"It is 10:16.\n{body}"
    retry = agent.send()
    assert [(each.request_id, each.baseline_id) for each in scene.report().findings] == [(retry, previous)]
