"""Saved results, and the notes that stand in for them."""

import hashlib
import os
import re
import tempfile
from pathlib import Path

PREVIEW_BYTES = 2_000
_OPENING, _CLOSING = "<persisted-output>", "</persisted-output>"
_MAX_NOTE_LENGTH = 3 * PREVIEW_BYTES
_FILE_NAME = re.compile(r"result-[0-9a-f]{32}\.txt")


def saved_path(folder: Path, text: str) -> Path:
    """The name is a hash of the text, so no model or tool can choose where a file is written."""
    return folder / f"result-{hashlib.sha256(_encode(text)).hexdigest()[:32]}.txt"


def save(text: str, path: Path) -> None:
    """Writes the file atomically, readable only by its owner. Raises `OSError`."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(_encode(text))
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def saved_note(text: str, path: Path | str, preview_bytes: int = PREVIEW_BYTES) -> str:
    preview = _encode(text[:preview_bytes])[:preview_bytes].decode(errors="ignore")
    if (line_end := preview.rfind("\n")) > len(preview) // 2:
        preview = preview[:line_end]
    return (
        f"{_OPENING}\nThis result has {len(text):,} characters, too many to show. All of it is saved in {path}\n"
        f"Search that file, or read the part that you need. It begins:\n\n{preview}\n[...]\n{_CLOSING}"
    )


def is_note(text: str) -> bool:
    return len(text) <= _MAX_NOTE_LENGTH and text.startswith(_OPENING) and text.endswith(_CLOSING)


def names_saved_file(arguments: object) -> bool:
    return _FILE_NAME.search(str(arguments)) is not None


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")  # half of a surrogate pair has no UTF-8
