"""Which files took part in a call: by its recorded frames, its source tag and the opening of its prompt."""

import re
from functools import cache, cached_property

from rapidfuzz.distance import Prefix

from cacheblame.model.call_site import CallSite, Frame
from cacheblame_cli.blame.checkout import Checkout, File
from cacheblame_cli.blame.code import model_calls, statement_at
from cacheblame_cli.blame.git import same_line
from cacheblame_cli.blame.roles import RUN_BY_APPLICATIONS, WEIGHTS, Role
from cacheblame_cli.blame.uses import users_of
from cacheblame_detector.fixes.brief import Brief

_PLAIN_WORDS = re.compile(r"[^\W\d][\w ,-]{24,60}")
_PROMPT_FOLDER = re.compile(r"prompt|template|instruction|persona|skill|system|agent", re.IGNORECASE)
_FUNCTION = re.compile(r"\s*(?:export |async )*(?:def|function) ")
_BUILD_FILES = ("setup.py", "conf.py")  # these read documents, and build no prompt

Place = tuple[File, int]


class Trail:
    def __init__(self, checkout: Checkout, brief: Brief, commit: str | None) -> None:
        """`commit` is the one that the example request ran, if its release names one."""
        self._checkout, self._brief, self._commit = checkout, brief, commit
        self._weights: dict[File, float] = {}
        self.role = cache(self._role)
        stacks = [self._places(site.frames) for site in (brief.call_site, brief.baseline_call_site) if site]
        self.frames = list(dict.fromkeys(place for stack in stacks for place in stack))
        # The call of the request that missed, then that of its baseline.
        self.calls = list(dict.fromkeys(stack[0] for stack in stacks if stack)) or self._likely_calls()

    @cached_property
    def related(self) -> list[File]:
        """The files on the stack, those that hold the prompt, and the modules that any of them imports."""
        known = [file for file, _ in (*self.calls, *self.frames) if self.is_run(file)] + self._prompt_files
        imports = "\n".join(
            line for file in known for line in re.findall(r".*\b(?:import|from|require)\b.*", file.text)
        )
        words = set(re.findall(r"[\w-]+", imports)) - {"index", "__init__"}
        modules = (file for file in self._checkout.files.values() if file.is_code and self.is_run(file))
        near = [file for file in modules if file.name.partition(".")[0] in words]
        return list(dict.fromkeys(known + [file for file in near if self._is_nearest(file, near, known)]))

    def is_run(self, file: File) -> bool:
        """Whether the application can have used the file. A test counts when the call was made from a test."""
        return self.role(file) in RUN_BY_APPLICATIONS or any(self.role(file) == caller.role for caller, _ in self.calls)

    def _role(self, file: File) -> Role:
        """A text file is a prompt if the code names it, wherever it is. Markdown that no code names is a document."""
        is_prose = file.name.lower().endswith((".md", ".txt"))
        if file.is_code or not (file.role == "document" or (is_prose and file.role == "source")):
            return file.role
        stem = f"|{re.escape(file.name.partition('.')[0])}" * (file.role == "source")  # as in load("support")
        name = re.compile(rf"""["'`](?:[\w./-]*{re.escape(file.name)}{stem})["'`]""")
        readers = (each for each in self._checkout.containing(file.name.partition(".")[0]) if each.is_code)
        if any(each.role == "source" and each.name not in _BUILD_FILES and name.search(each.text) for each in readers):
            return "source"
        return "source" if file.role == "source" and _PROMPT_FOLDER.search(file.path) else "document"

    def weight(self, file: File, line: int) -> float:
        """How much likelier a line is for where it stands."""
        if file not in self._weights:
            is_calling = any(file is caller for caller, _ in self.calls)
            weight = 1 if is_calling else max(WEIGHTS[self.role(file)], 0.8 * self.is_run(file) * (file.role == "test"))
            weight *= (1.3 if file in self.related else 1) * (1.1 if is_calling or file in self._prompt_files else 1)
            weight *= 0.8 if file.is_code and self._is_in_another_language(file) else 1
            self._weights[file] = weight * (1 + 0.02 * max((_shared(file, each) for each, _ in self.calls), default=0))
        in_call = any(
            file is caller and line in statement_at(file, start) for caller, start in self.frames + self.calls
        )
        return self._weights[file] * (1.25 if in_call else 1)

    def is_in_a_caller(self, file: File, line: int) -> bool:
        """Whether a line comes before a frame other than the innermost, and in the same function."""
        ends = (
            end for caller, end in self.frames if caller is file and end >= line and (caller, end) not in self.calls
        )
        is_indented = file.lines[line - 1][:1].isspace()
        return any(
            not any(_FUNCTION.match(text) or (is_indented and text[:1].isalpha()) for text in file.lines[line:end])
            for end in ends
        )

    def _is_in_another_language(self, file: File) -> bool:
        is_python = file.name.endswith(".py")
        if self.calls:
            return is_python != self.calls[0][0].name.endswith(".py")
        return is_python and "javascript" in (self._brief.call_site or CallSite()).libraries

    def _places(self, frames: tuple[Frame, ...]) -> list[Place]:
        found = ((self._checkout.find(frame.path), frame) for frame in frames)
        places = [(file, self._line_now(file, frame)) for file, frame in found if file and file.role != "dependency"]
        return [(file, line) for file, line in places if line]

    def _line_now(self, file: File, frame: Frame) -> int:
        """The line of a frame in today's file, which may have been edited since. 0 if the file is another one."""
        function = frame.function.rpartition(".")[2]
        if function.isidentifier() and function not in file.text:
            return 0
        git, line = self._checkout.git, frame.line
        # If the release is still checked out, the program ran with the uncommitted edits that are there now.
        if git and self._commit and self._commit != git.commit_of("HEAD") and not self._checkout.revision:
            then = git.text_at(self._commit, file.path)
            line = (then and same_line(then.split("\n"), file.lines, line)) or line
        return min(line, len(file.lines))

    def _likely_calls(self) -> list[Place]:
        """Without frames: the call in the function that `source` names, or the only one near the prompt or model."""
        names = self._brief.source.split(".")
        for cut in range(len(names) - 1, 0, -1):
            if file := self._checkout.find("/".join(names[:cut]) + ".py"):
                starts = [line for line, _ in file.matching_lines(re.compile(rf"\bdef {re.escape(names[-1])}\("))]
                if starts:
                    return [(file, next((line for line in model_calls(file) if line >= starts[0]), starts[0]))]
        undated = re.sub(r"-\d{8}$", "", self._brief.model)
        model = re.compile(rf"""["'`/:]{re.escape(undated)}[\d-]*["'`]""")
        sources = [file for file in self._checkout.files.values() if file.role == "source"]
        naming_model = [file for file in sources if self._brief.model and model.search(file.text)]
        for files in (self._prompt_files, naming_model, sources if self._prompt_files else []):
            if len(calls := [(file, line) for file in files for line in model_calls(file)]) == 1:
                return calls
        return []

    @cached_property
    def _prompt_files(self) -> list[File]:
        """Those that hold the opening of the system prompt, and those that use it."""
        for words in _PLAIN_WORDS.findall(self._brief.opening)[:4]:
            if holders := [file for file in self._checkout.containing(words) if self.role(file) == "source"][:5]:
                lines = ((file, file.line_at(file.text.index(words))) for file in holders)
                users = [(file, users_of(self._checkout, file, line)) for file, line in lines]
                # Every agent of a repository may have a SYSTEM_PROMPT, so a name counts only near its own text.
                return [user for file, each in users for user in each if user is file or _is_closest(user, file, each)]
        return []

    def _is_nearest(self, file: File, modules: list[File], known: list[File]) -> bool:
        """Of several modules with one name, an import means the one closest to it."""
        namesakes = [each for each in modules if each.name == file.name]
        return any(_is_closest(file, importer, namesakes) for importer in known)


def _is_closest(file: File, to: File, among: list[File]) -> bool:
    return _shared(file, to) >= max((_shared(each, to) for each in among if each is not to), default=0)


def _shared(one: File, other: File) -> int:
    """How many folders two paths start with in common."""
    return Prefix.similarity(one.path.split("/")[:-1], other.path.split("/")[:-1])
