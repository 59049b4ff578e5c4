"""A video repo's metadata.jsonl."""

from typing import Any

from datasets4d.io import File, Source
from datasets4d.io.files import parse_json
from datasets4d.io.names import NameIndex
from datasets4d.io.source import Place
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError
from datasets4d.sets.estimates.trees import METADATA


def find_records(source: Source) -> Place | None:
    """The source's file of records, if it has one."""
    children = source.children()
    name = NameIndex(source, children).find(METADATA)
    return None if name is None else Place(source, name, children[name])


def read_records(place: Place) -> dict[str, Any]:
    """The file's lines, by case."""
    with place.source.open(place.path, place.size) as file:
        return file.cached("records", _parse)


def _parse(file: File) -> dict[str, Any]:
    records: dict[str, Any] = {}
    for number, line in enumerate(bytes(file.read_all(limits.TEXT_BYTES)).splitlines(), 1):
        if not line.strip():
            continue
        where = f"{file.name}, line {number}"
        record = parse_json(where, line)
        if not isinstance(record, dict) or type(record.get("case")) not in (str, int):
            raise DataError(f"{where}: every line must be an object with a name under 'case', not {record!r:.200}")
        case = str(record["case"])
        if records.setdefault(case, record) != record:
            raise DataError(f"{where}: an earlier line has other values for the case {case!r}. Remove one of them")
    if not records:
        raise DataError(f"{file.name}: the file is empty")
    return records
