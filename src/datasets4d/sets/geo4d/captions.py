"""Captions: text, or a path to text or to JSON that holds it."""

import io
import re
from typing import Any

from datasets4d.formats.documents import SOURCE, leaves
from datasets4d.io import File
from datasets4d.io.files import read_json
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.sets.geo4d.found import Found
from datasets4d.sets.geo4d.roles import CAPTION_WORDS, PATH_WORDS
from datasets4d.sets.geo4d.sequence import Item, Sequence
from datasets4d.sets.geo4d.statements import Statements, as_text

_ENDS_AS_A_FILE = re.compile(r"[^\n]{1,1000}\.(txt|jsonl?|md)", re.IGNORECASE)
_MAY_BE_A_PATH = re.compile(r"[\w-][\w./-]*[./][\w-]+")


def stated_caption(statements: Statements, role: str, sequence: Sequence) -> Found | None:
    """The caption that a document gives for a role, read from its file if it is a path."""
    found = statements.find(role, _as_caption)
    if found is None or not found.value.strip():
        return None
    text, is_path = found.value, not PATH_WORDS.isdisjoint(re.split("[._]", found.key.lower()))
    is_like_a_path = _ENDS_AS_A_FILE.fullmatch(text)
    if not (is_path or is_like_a_path or _MAY_BE_A_PATH.fullmatch(text)):
        return found
    files = sequence.manifest.files
    path, held = files.locate(statements.where, text, [sequence.folder])
    if path in held:
        with files.open(path, held[path]) as file:
            return _read(sequence, file, path)._replace(rule=f"the file that {found.key} names")
    if is_path or (is_like_a_path and ("/" in text or " " not in text)):
        raise DataError(f"{statements.where}: its {found.key} is the path {text!r}, and there is no such file")
    return found


def _as_caption(value: Any) -> str:
    (text,) = value if isinstance(value, list) else [value]
    if isinstance(text, list | dict | bool):
        raise ValueError("it must be one text")
    return as_text(text)


def caption_file(sequence: Sequence) -> Item | None:
    """The file of a sequence that is named for its caption, or a text file that has the sequence's own name."""

    def fits(item: Item) -> bool:
        is_named = item.words & CAPTION_WORDS or item.words in ({"text"}, {"description"})
        if item.suffix not in (".txt", ".json") or "negative" in item.words:
            return False
        return bool(is_named) or (item.suffix == ".txt" and not item.words)

    is_plain = (lambda item: not item.is_extra), (lambda item: item.words <= CAPTION_WORDS)
    by_name = (lambda item: "caption" in item.words), (lambda item: item.suffix == ".txt")
    return sequence.choose("caption_file", "its caption", fits, *is_plain, *by_name)


def own_caption(sequence: Sequence) -> Found | None:
    """The caption in a sequence's caption file."""
    item = caption_file(sequence)
    if item is None:
        return None
    with sequence.open(item) as file:
        return _read(sequence, file, item.path)


def _read(sequence: Sequence, file: File, path: str) -> Found:
    if not path.lower().endswith((".json", ".jsonl")):
        return Found(file.cached("text", _read_text), path, "", "the sequence's caption file")
    document = file.cached("json", read_json)
    if isinstance(document, dict):  # one file may serve many scenes
        document = next(
            (
                document[part]
                for part in reversed(sequence.path.split("/"))
                if isinstance(document.get(part), dict | str) and part not in ("source", "target")
            ),
            document,
        )
    own = Statements(
        leaves(document if isinstance(document, dict) else {"caption": document}), sequence.names, file.name, path
    )
    for role in ["caption", "text"] if sequence.side == SOURCE else ["target_caption", "caption", "text"]:
        if found := own.find(role, _as_caption):
            return found._replace(rule="the sequence's caption file")
    raise sequence.names.missing(file.name, "caption", own.held())


def _read_text(file: File) -> str:
    with as_data_error(file.name, "not UTF-8 text", UnicodeDecodeError):
        return io.TextIOWrapper(io.BytesIO(file.read_all(limits.TEXT_BYTES)), "utf-8-sig").read().strip()
