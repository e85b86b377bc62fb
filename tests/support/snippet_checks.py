"""What each stack's snippets must do. `execute` runs a list of jobs (snippet_runner.py) and gives the snapshots."""

from collections import defaultdict

from cacheblame.model.call_site import call_site_of
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame_cli.blame.captured import CapturedBriefs
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from cacheblame_detector.fixes.snippets import Edit, snippet_for

CLAUDE, GPT = "claude-sonnet-4-6", "gpt-5.6-sol"
BEDROCK_CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
# What the hook records for each stack. The checks confirm that it leads to the same snippets as these do.
LIBRARIES = {
    "sdk": [],
    "boto3": ["botocore"],
    "sdk-js": ["javascript"],
    "ai-sdk": ["ai-sdk"],
    "langchain": ["langchain_core"],
    "langchain-agent": ["langchain_core", "langchain"],
    "litellm": ["litellm"],
    "pydantic-ai": ["pydantic_ai"],
    "strands": ["strands"],
}
PLANS = [
    {},
    {"system": 300},
    {"newest": 300},
    {"system": 300, "newest": 300},
    {"system": 3_600, "newest": 3_600},
    {"system": 3_600, "document": 300},
]
# Some frameworks cannot express these.
RARE_PLANS = [{"tools": 300}, {"system": 3_600, "newest": 300}, {"system": 300, "previous": 300, "newest": 300}]


def briefs_of(snapshots):
    analysis = analyze(snapshots, Detector())
    return CapturedBriefs(snapshots, analysis.incidents, analysis.findings)


class SnippetChecks:
    def __init__(self, stack, api, model, execute):
        self._job, self._execute = {"stack": stack, "api": api, "model": model}, execute
        self._request = Snapshot(id="", time_us=0, usage=Usage(), api=api, model=model)
        self._libraries = LIBRARIES[stack]

    def code(self, edit):
        snippet = snippet_for(edit, self._request, self._libraries)
        return snippet and snippet.code

    def run(self, jobs):
        """The snapshots of each job, by its name."""
        found = defaultdict(list)
        for snapshot in self._execute([self._job | {"name": name, **job} for name, job in jobs.items()]):
            text = "".join(snapshot.texts().values())
            found[next(name for name in jobs if f"You are {name}." in text)].append(snapshot)
        assert [len(found[name]) for name in jobs] == [3] * len(jobs)
        return found

    def check_all(self):
        """Rounds are few and large, since each starts a framework anew."""
        is_gpt = self._job["model"] == GPT
        plans = [plan for plan in RARE_PLANS if self.code(Edit("call", plan))] + PLANS
        plans = [plan for plan in plans if not is_gpt or set(plan.values()) <= {300}]
        jobs = {f"plan {n}": {"call": self.code(Edit("call", plan))} for n, plan in enumerate(plans)}
        healthy = self.code(Edit("call", {"system": 300, "newest": 300}))
        faults = {"clock": {"fault": "clock", "call": healthy}, "order": {"fault": "order", "call": healthy}}
        faults["no markers"] = {"call": self.code(Edit("call"))}
        if is_gpt:
            jobs["key"] = {"call": self.code(Edit("call", cache_key=True))}
        before = self.run(jobs | faults)
        for number, plan in enumerate(plans):
            self._assert_follows(plan, before[f"plan {number}"][-1], is_gpt)
        assert not is_gpt or len({each.scope["prompt_cache_key"] for each in before["key"]} - {None}) == 1

        fixed = {}
        for name, job in faults.items():
            code = self._suggested(before[name], name)
            fixed[f"fixed {name}"] = job | {"repair" if "fault" in job else "call": code}
        for name, snapshots in self.run(fixed).items():
            assert analyze(snapshots, Detector()).findings == [], name
            assert snapshots[-1].usage.cache_read_tokens > 0.9 * snapshots[-1].usage.prompt_tokens, name

    def _suggested(self, snapshots, fault):
        briefs = briefs_of(snapshots)
        own = [each.id for each in briefs.incidents.values() if each.owner == "app"]
        brief = briefs.brief([*own, *briefs.recommendations][0])
        assert brief.snippet, (fault, brief.title)
        assert brief.cause.startswith({"clock": "system", "order": "tools", "no markers": "marker"}[fault])
        return brief.snippet.code

    def _assert_follows(self, plan, snapshot, is_gpt):
        site = call_site_of(snapshot)
        assert snippet_for(Edit("call", plan), snapshot, site.libraries if site else ()).code == self.code(
            Edit("call", plan)
        )
        last = snapshot.messages.count - 1
        places = {("messages", last): "newest", ("messages", last - 2): "previous", ("messages", 0): "document"}
        sent = {
            places.get((marker.section, marker.index), marker.section): marker.ttl_seconds or 300
            for marker in snapshot.markers
        }
        if is_gpt:  # the newest message is marked unless the mode is explicit
            assert (sent.keys() - {"newest"}, snapshot.settings["cache_mode"] != "explicit") == (
                plan.keys() - {"newest", "previous"},
                "newest" in plan,
            ), plan
        else:  # a framework's switch for the newest message may mark more before it, which costs nothing
            assert sent.items() >= plan.items() if "newest" in plan else sent == plan, (sent, plan)
