"""Follows a template one step, by name: to the line that fills its hole, or that joins it to what changes."""

import re
from collections.abc import Iterator

from cacheblame_cli.blame.checkout import Candidate, Checkout, File
from cacheblame_cli.blame.templates import Match

_ASSIGNMENT = re.compile(
    r"""\s*(?:(?:export|const|let|var|self\.|this\.)\s*)*([A-Za-z_]\w*)\s*(?::[\w\[\], |]+)?="""
    r"""\s*(?:["'`(\[]|[\w.]+["'`(])"""
)
_DEFINITION = re.compile(r"\s*(?:export |async )*(?:def|function) (\w+)")
_VOLATILE = re.compile(r"\b(now|utcnow|today|time|strftime|ctime|uuid\d?|randomUUID|random|choice|Date|getpid)\(")
_LOOK_BACK_LINES = 400


def name_of(file: File, line: int) -> str:
    """What other code calls the text at a line: its constant or function, or else its file."""
    if not file.is_code:
        return file.name
    for text in reversed(file.lines[max(line - _LOOK_BACK_LINES, 0) : line]):
        if found := _ASSIGNMENT.match(text) or _DEFINITION.match(text):
            return found[1]
    return ""


def users_of(checkout: Checkout, file: File, line: int) -> list[File]:
    """The source files that mention the text at a line, with its own file."""
    name = name_of(file, line)
    is_shared = name.isupper() or "." in name or len(name) > 12  # a name like `prompt` means nothing in another file
    others = [each for each in checkout.containing(name) if each.is_code and each.role == "source"] if is_shared else []
    return list(dict.fromkeys([file, *others]))


def follow(checkout: Checkout, match: Match, related: list[File]) -> Iterator[Candidate]:
    template = match.candidate
    users = users_of(checkout, template.file, template.line)
    if match.is_beside:
        yield from _joins(checkout, template, users)
    elif variable := (match.variable or "").removeprefix("self.").removeprefix("this.").partition(".")[0]:
        setter = re.compile(rf"""\b{re.escape(variable)}["']?\]?\s*(=(?!=)|:\s*[\w.]+\(|:\s*new )""")
        for file in dict.fromkeys(users + related):
            for line, text in file.matching_lines(setter) if file.is_code else ():
                score = template.score * (0.7 if _VOLATILE.search(text) else 0.45 if file in users else 0.3)
                yield Candidate(file, line, score, f"sets {variable}, which the template writes")


def _joins(checkout: Checkout, text: Candidate, users: list[File]) -> Iterator[Candidate]:
    name = name_of(text.file, text.line)
    if not text.file.is_code:  # the file is first read into a variable
        reads = [(file, line) for file in users[1:] for line, _ in file.matching_lines(re.compile(re.escape(name)))]
        users = [user for file, line in reads for user in users_of(checkout, file, line)]
        names = {name, *(name_of(file, line) for file, line in reads)} - {""}
    else:
        names = {name} - {""}
    # A short label is the template itself. A long text is not at fault for what is put beside it.
    is_label = text.file.is_code and _ASSIGNMENT.match(text.file.lines[text.line - 1])
    weight = 0.8 if is_label and len(text.file.lines[text.line - 1]) < 70 else 1.8
    for each in sorted(names):
        word = rf"\b{re.escape(each)}\b"
        joined = re.compile(rf"{word}[^\n,]*\+|\+[^\n,]*{word}|\{{{word}\}}.*\{{|\}}.*\{{{word}\}}|join\(.*{word}")
        for file in dict.fromkeys(users):
            for line, code in file.matching_lines(joined):
                score = text.score * weight * (1 if _VOLATILE.search(code) else 0.85)
                yield Candidate(file, line, score, f"joins {each} to the text that changes")
