"""Changed text is traced to the line that writes it, however the prompt is put together."""

# ruff: noqa: E501 (a planted line is kept whole)

from types import SimpleNamespace

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from cacheblame_cli.blame import checkout
from tests.support.planted import (
    CALL_SITE,
    CLOSING,
    INTRO,
    PLANT,
    blamed,
    decoys,
    first_suspect,
    plant,
    prompt_with,
    rows_of,
)

CLOCK = "The current time is 2027-01-04 10:0{}:00."
FILLER = 'def build():\n    return load("{}").format(now=datetime.now())\n'

# Each case: the prompt's line, with {} where it varies, and the files. INTRO and CLOSING stand for those sentences.
CASES = {
    "f-string": (CLOCK, {"shop/prompts.py": '''
        def build():
            return f"""INTRO
        «The current time is {datetime.now():%Y-%m-%d %H:%M:%S}.
        CLOSING"""
    '''}),
    "adjacent literals": (CLOCK, {"shop/prompts.py": r'''
        def build(now):
            return (
                "INTRO\nThe current time is "
                «f"{now}.\n"
                "CLOSING\n"
            )
    '''}),
    "format": ("Time: 10:0{}:00", {"shop/prompts.py": r'''
        «TEMPLATE = "INTRO\nTime: {now}\nCLOSING"

        def build():
            return TEMPLATE.format(now=time.strftime("%X"))
    '''}),
    "percent": ("Today's request id is req_8f3a{}c, for Ana.", {"shop/prompts.py": r'''
        HEAD = "INTRO\n"
        «LINE = "Today's request id is req_%s, for %(name)s.\n"
    '''}),
    "string.Template": (CLOCK, {"shop/prompts.py": r'''
        «PROMPT = Template("INTRO\nThe current time is $now.\nCLOSING")
    '''}),
    "jinja": ("It is Monday, January 4, 2027 at 10:0{} UTC in the shop.", {"shop/templates/system.j2": """
        INTRO
        {% if now %}
        «It is {{ now.strftime("%A, %B %-d, %Y at %H:%M") }} UTC in the shop.
        {% endif %}
        CLOSING
    """}),
    "markdown": ("- **Open orders:** {}", {"shop/prompts.py": FILLER.format("support.md"), "docs/support.md": """
        INTRO
        «- **Open orders:** {orders}
        CLOSING
    """}),
    "markdown, a value on its own line": ("## Memory\n- likes red\n- rides daily\n- owns a tandem\n- asked {} times\n- is tall\n- is polite", {
        "shop/prompts/system.md": "INTRO\n## Memory\n«{memory}\nCLOSING\n",
    }),
    "yaml block": (CLOCK, {"config/agents.yaml": """
        support:
          system: >
            INTRO
            The current time
            «is {now}.
            CLOSING
    """}),
    "yaml list": ("Session number {}", {"config/agents.yml": """
        lines:
          - INTRO
          «- Session number {session}
          - CLOSING
    """}),
    "json": (CLOCK, {"config/prompts.json": '{\n  «"system": "INTRO\\nThe current time is {now}.\\nCLOSING"\n}\n'}),
    "typescript": (CLOCK, {"src/prompt.ts": """
        export const system = () => `INTRO
        «The current time is ${new Date().toISOString()}.
        CLOSING`;
    """}),
    "typescript, joined": ("Now: 10:0{}", {"src/prompt.ts": r"""
        export const system = () =>
          [
            'INTRO',
            «'Now: ' + new Date().toLocaleTimeString(),
            'CLOSING',
          ].join('\n');
    """}),
    "words joined": ("Session started at 17990784{}1 on web", {"shop/prompts.py": r'''
        def build(channel):
            lines = ["INTRO"]
            «lines.append(" ".join(["Session", "started", "at", str(time.time()), "on", channel]))
            lines.append("CLOSING")
    '''}),
    "a value first": ("{} orders are waiting to be shipped.", {"shop/prompts.py": r'''
        def build(count):
            text = "INTRO\n"
            «text += str(count) + " orders are waiting to be shipped.\n"
            return text + "CLOSING"
    '''}),
    "a bare value joined to a constant": ("2027-01-04T10:0{}:00", {
        "shop/texts.py": 'INTRODUCTION = """\nINTRO\n"""\nENDING = """\nCLOSING\n"""\n',
        "shop/prompts.py": "def build():\n    «return INTRODUCTION + datetime.now().isoformat() + ENDING\n",
    }),
    "a dict sent as JSON": ('{{"shop": "north", "timestamp": "10:0{}"}}', {"shop/prompts.py": r'''
        def build():
            facts = {
                "shop": "north",
                «"timestamp": now(),
            }
            return "INTRO\n" + json.dumps(facts) + "\nCLOSING"
    '''}),
    "a long line": ("Always check the stock before you promise a date. " * 12 + "This is visit {}. " + "Never guess a price. " * 20, {
        "shop/prompts.py": '«PROMPT = f"' + "Always check the stock before you promise a date. " * 12 + "This is visit {visit}. " + "Never guess a price. " * 20 + '"\n',
    }),
    "chinese": ("当前时间是10点0{}分，请用中文回答。", {"shop/prompts.py": 'A = "INTRO"\n«B = f"当前时间是{now}，请用中文回答。"\n'}),  # noqa: RUF001
}  # fmt: skip


def planted_case(repository, name):
    line, files = CASES[name]
    files = {path: text.replace("INTRODUCTION", "OPENING").replace("INTRO", INTRO) for path, text in files.items()}
    files = {path: text.replace("CLOSING", CLOSING) for path, text in files.items()}
    template = next(row for text in files.values() for row in text.split("\n") if PLANT in row)
    expected = plant(repository, files, decoys(line.format(1), template.replace(PLANT, "").strip()))
    return expected, [{"system": prompt_with(line.format(turn))} for turn in range(3)]


@pytest.mark.parametrize("name", CASES)
def test_the_first_suspect_is_the_planted_line_and_commit(name, repository):
    expected, changes = planted_case(repository, name)
    for fields in ({}, {"call_site": CALL_SITE}):
        incident = blamed(repository, rows_of(changes, **fields))
        assert first_suspect(incident) == expected, incident["suspects"]
    suspect = incident["suspects"][0]
    assert (suspect["author"], suspect["date"]) == ("Planter", "2026-12-02T09:00:00Z")
    assert suspect["text"] == (repository.root / expected[0]).read_text().split("\n")[expected[1] - 1]


def test_the_line_that_fills_the_template_comes_second(repository):
    _, changes = planted_case(repository, "format")
    assert "strftime" in blamed(repository, rows_of(changes))["suspects"][1]["text"]


def ticking(line=CLOCK, **fields):
    return rows_of([{"system": prompt_with(line.format(turn))} for turn in range(3)], **fields)


def test_of_two_agents_with_the_same_line_the_frames_or_the_prompt_decide(repository):
    source = 'SYSTEM = f"""{}\nBe kind.\nBe quick.\nBe right.\n{}The current time is {{now()}}.\n"""\n'
    other = source.format("You write the weekly newsletter for our riders.", "")
    files = {"shop/prompts.py": source.format("You are somebody else entirely, for a change.", PLANT)}
    expected = plant(repository, files, {"news/prompts.py": other, "news/agent.py": "from news import prompts\n"})
    assert first_suspect(blamed(repository, ticking(call_site=CALL_SITE))) == expected
    assert first_suspect(blamed(repository, ticking(tags={"source": "shop.agent.answer"}))) == expected

    repository.commit({"news/prompts.py": source.format(INTRO, "")})
    assert first_suspect(blamed(repository, ticking()))[0] == "news/prompts.py"


def test_a_short_label_beats_the_next_lines_template_and_a_twin_in_another_language(repository):
    python = 'RULE = f"Answer {n} the language of the customer."\n«CLOCK = f"The time is {now()}.\\n"\n'
    expected = plant(
        repository, {"shop/clock.py": python}, {"shop/clock.ts": python.replace(PLANT, "").replace("{", "${")}
    )
    assert first_suspect(blamed(repository, ticking("The time is 10:0{}.", call_site=CALL_SITE))) == expected


@pytest.mark.parametrize("label", ["Ticket", "Support ticket with the number"])
def test_the_template_that_takes_a_callers_value_beats_the_one_that_made_the_value(repository, label):
    main = f'from shop import triage\n\nticket = f"{label} {{uuid4()}}"\ntriage.sort(ticket)\n'
    triage = f"""
        def sort(ticket):
            «system = "{INTRO}\\nLabel this request: " + ticket + "\\n{CLOSING}"
            return client.messages.create(system=system)
    """
    expected = plant(repository, {"main.py": main, "shop/triage.py": triage})
    frames = [{"path": "shop/triage.py", "line": 4, "function": "sort"}, {"path": "main.py", "line": 4, "function": "<module>"}]  # fmt: skip
    incident = blamed(repository, ticking(f"Label this request: {label} {{}}c41-77", call_site={"frames": frames}))
    assert first_suspect(incident) == expected
    assert ("main.py", 3) in [(each["path"], each["line"]) for each in incident["suspects"]]


def test_a_helper_that_writes_the_clock_beats_the_template_that_includes_it(repository):
    prompts = f'from shop import clock\n\ndef build():\n    return f"{INTRO}\\nKeep this in mind: {{clock.line()}}"\n'
    clock = 'def line():\n    «return f"The current time is {now()}."\n'
    expected = plant(repository, {"shop/prompts.py": prompts, "shop/clock.py": clock})
    assert first_suspect(blamed(repository, ticking(f"Keep this in mind: {CLOCK}", call_site=CALL_SITE))) == expected


def test_bulk_data_is_not_kept_in_memory_and_a_template_among_it_is_still_found(repository, monkeypatch):
    monkeypatch.setattr(checkout, "_MAX_DATA_CHARACTERS", 1_000)
    data = {f"data/{number}.json": f'{{"note": "The order {number} is on time. {"x" * 200}"}}' for number in range(60)}
    template = f'{{\n«"system": "{INTRO}\\nThe current time is {{now}}.",\n"id": 1}}'
    expected = plant(repository, {"data/zoe.json": template, "settings.json": "{}", **data})
    read = checkout.Checkout.read(repository.root, None)
    assert {"settings.json", "shop/agent.py"} < read.files.keys() and len(read.files) < 10
    assert "data/zoe.json" in read.bulk
    assert first_suspect(blamed(repository, ticking(call_site=CALL_SITE))) == expected


def test_the_commit_between_two_releases_comes_first(repository):
    filler = "from shop.texts import TEMPLATE\n\ndef build():\n    return TEMPLATE.format(now={})\n"
    template = f'TEMPLATE = """{INTRO}\nThe current time is {{now}}.\n"""\n'
    repository.commit({"shop/texts.py": template, "shop/prompts.py": filler.format("date.today()")})
    repository.git("tag", "v1.0")
    bad = repository.commit({"shop/prompts.py": filler.format("datetime.now()")})
    repository.commit({"README.md": "Later."})
    changes = [{"system": prompt_with(CLOCK.format(minute)), "tags": {"release": release}} for minute, release in
               [(0, "1.0"), (0, "1.0"), (1, bad), (2, bad)]]  # fmt: skip

    incident = blamed(repository, rows_of(changes))
    assert first_suspect(incident) == ("shop/prompts.py", 4, bad)
    assert [each["is_new_in_release"] for each in incident["suspects"]] == [True, False]


def test_an_edit_of_fixed_text_is_traced_to_the_edit(repository):
    expected = plant(repository, {"shop/system.txt": f"{INTRO}\n«Never promise a delivery date.\n{CLOSING}\n"})
    lines = ["Never promise a refund."] * 2 + ["Never promise a delivery date."]
    assert first_suspect(blamed(repository, rows_of([{"system": prompt_with(line)} for line in lines]))) == expected


def test_a_later_reformat_or_move_is_not_blamed(repository):
    _, _, commit = plant(repository, {"shop/prompts.py": "import time\n«LINE = f'The current time is {now()}.'\n"})
    repository.commit({"shop/prompts.py": 'import time\n\nLINE = f"The current time is {now()}."\n'}, "Format")
    repository.git("mv", "shop/prompts.py", "shop/wording.py")
    repository.commit({}, "Move")
    assert first_suspect(blamed(repository, ticking())) == ("shop/wording.py", 3, commit)


def test_a_fault_that_is_already_fixed_is_found_in_the_release_that_had_it(repository):
    expected = plant(repository, {"shop/prompts.py": '«LINE = f"The current time is {now()}."\n'})
    release = repository.git("rev-parse", "HEAD")
    repository.commit({"shop/prompts.py": 'LINE = ""\n'})
    incident = blamed(repository, ticking(tags={"release": release}))
    assert first_suspect(incident) == expected
    assert f"as of {release[:7]}" in incident["note"]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"shop/mail.py": 'FOOTER = f"Sent at this time: {now}"\nLABEL = "time"\n'}, "a database"),
        ({"tests/seed.py": 'ROW = "The current time is {now}."\n'}, "quoted in a test, at tests/seed.py:1"),
        (
            {"third_party/kit/core.py": 'X = f"The current time is {now}."\n'},
            "dependency, at third_party/kit/core.py:1",
        ),
        ({"shop/prompts.py": f'OPENING = """\n{INTRO}\n"""\nsystem = OPENING + db.prompt()\n'}, "is shop/prompts.py:4"),
        (
            {".gitignore": ".venv", ".venv/lib/python3/site-packages/kit/core.py": 'X = f"The current time is {now}."'},
            "the dependency kit, at kit/core.py:1",
        ),
    ],
)
def test_text_from_outside_is_said_to_be_so_and_nothing_is_guessed(files, said, repository):
    repository.commit({"shop/agent.py": "def answer():\n    return agent.run(db.prompt())\n", **files})
    incident = blamed(repository, ticking(call_site=CALL_SITE | {"libraries": ["anthropic", "kit"]}))
    assert incident["suspects"] == []
    assert said in incident["note"]


WRITERS = {
    "prompts.py": [
        'X = f"{before}{{value}}{after}"',
        'X = "{before}%s{after}" % value',
        'X = "{before}" + value + "{after}"',
    ],
    "prompts.ts": ["const x = `{before}${{value}}{after}`;", 'const x = "{before}" + value + "{after}";'],
    "prompts/system.j2": ["{before}{{{{ value }}}}{after}"],
    "prompts/system.md": ["{before}{{value}}{after}"],
    "prompts.yaml": ["system: |\n  {before}{{value}}{after}", 'system: "{before}{{value}}{after}"'],
}
WORDS = st.sampled_from("the user's current order date time is was store balance today open for Context Note".split())  # noqa: SIM905
VALUES = ["2027-01-04T10:0{}:00Z", "Tuesday 5 January, 9:1{} am", "{}", "c0ffee{}a-77b1", "$1,20{}.50", "Ana Ruiz {}"]


@settings(max_examples=40, phases=[Phase.generate])
@given(
    st.sampled_from([(path, writer) for path, writers in WRITERS.items() for writer in writers]),
    st.lists(WORDS, min_size=2, max_size=6),
    st.sampled_from([" ", ": ", " = ", " ("]),
    st.lists(WORDS, max_size=4),
    st.sampled_from(VALUES),
)
def test_any_wording_in_any_kind_of_template_is_found(tmp_path_factory, template, before, joint, after, value):
    (path, writer), before, after = template, " ".join(before) + joint, " ".join(["", *after]) + "."
    source, folder = writer.format(before=before, after=after), tmp_path_factory.mktemp("folder")
    for name, text in {path: source, **decoys(before + value.format(1) + after, source)}.items():
        (folder / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "shop" / name).write_text(text)
    incident = blamed(SimpleNamespace(root=folder / "shop"), ticking(before + value + after))
    assert [(each["path"], each["line"]) for each in incident["suspects"][:1]] == [(path, source.count("\n") + 1)], (
        source
    )
