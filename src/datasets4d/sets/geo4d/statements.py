"""The values of a case's entry, of the protocol or of a sequence's own document, by role."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any

from datasets4d.formats.documents import Fields, Keys, dotted, is_named
from datasets4d.runtime.errors import DataError
from datasets4d.sets.geo4d.found import Found
from datasets4d.sets.geo4d.names import Names, ambiguous
from datasets4d.sets.geo4d.roles import RULES, Rank


class _Shape:
    """The keys of a document. Thousands of entries have the same ones, so what they mean is worked out once."""

    def __init__(self, keys: tuple[Keys, ...]) -> None:
        self.keys = [own for own in keys if own]
        self.answers: dict[object, Any] = {}


_shape_of = lru_cache(1 << 10)(_Shape)


class Statements:
    """`where` starts a message, and `file` is the document's path in its source."""

    def __init__(self, fields: Fields, names: Names, where: str, file: str) -> None:
        self.fields, self.names, self.where, self.file = fields, names, where, file
        self._shape = _shape_of(tuple(fields))

    def keys_that(self, test: Callable[..., object], *arguments: object) -> list[Keys]:
        """The keys for which `test(keys, *arguments)` holds. It must depend on nothing else."""
        answers, question = self._shape.answers, (test, arguments)
        if question not in answers:
            answers[question] = [keys for keys in self._shape.keys if test(keys, *arguments)]
        return answers[question]

    def ranked(self, role: str) -> list[tuple[Rank, Keys]]:
        """The keys that may hold a role, the most certain first. A user's names are the only ones, if there are any."""
        answers, named = self._shape.answers, self.names[role]
        if (role, named) not in answers:
            rule = (lambda keys: _rank_by_names(keys, named)) if named else RULES[role]
            ranks = ((rule(keys), keys) for keys in self._shape.keys)
            answers[role, named] = sorted((rank, keys) for rank, keys in ranks if rank is not None)
        return answers[role, named]

    def find(self, role: str, convert: Callable[[Any], Any]) -> Found | None:
        """The value of a role, or None. Equally certain keys must agree."""
        ranked = self.ranked(role)
        if not ranked:
            return None
        best, keys = ranked[0]
        value = self.fields[keys]
        if len(ranked) > 1 and (rivals := [own for rank, own in ranked if rank == best and self.fields[own] != value]):
            raise ambiguous(self.where, role, f"its {role}", [dotted(own) for own in (keys, *rivals)])
        return self.found(keys, self.converted(role, value, convert))

    def found(self, keys: Keys, value: Any) -> Found:
        """A value that these keys give."""
        return Found(value, self.file, dotted(keys), "stated")

    def converted[T](self, role: str, value: Any, convert: Callable[[Any], T]) -> T:
        """The value as its column's type."""
        try:
            return convert(value)
        except (ValueError, TypeError, ArithmeticError) as error:
            raise DataError(f"{self.where}: {role} cannot be {value!r:.200} ({error})") from None

    def held(self) -> list[str]:
        """Every key, for a message."""
        return [dotted(keys) for keys in self.fields]


def _rank_by_names(keys: Keys, names: tuple[str, ...]) -> Rank | None:
    return next(((len(keys), at) for at, name in enumerate(names) if is_named(keys, [name])), None)


def as_count(value: Any) -> int:
    """A positive whole number."""
    number = Fraction(value) if isinstance(value, str | float) else operator.index(value)
    if isinstance(value, bool) or number.denominator != 1 or not 0 < number < 2**62:
        raise ValueError("it must be a positive whole number")
    return int(number)


def as_real(value: Any) -> float:
    """A number, or text such as `30000/1001`."""
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return float(Fraction(value) if isinstance(value, str) and "/" in value else value)


def as_rate(value: Any) -> float:
    """Frames a second."""
    if not 0 < as_real(value) < math.inf:
        raise ValueError("it must be a positive number")
    return as_real(value)


def as_text(value: Any) -> str:
    """Text, or a number as text."""
    if isinstance(value, list | dict):
        raise ValueError("it must be text")
    return str(value).encode().decode()  # half a surrogate pair is no text


def as_rational(value: Any) -> str:
    """Text such as `30000/1001`, also from a list of the two numbers."""
    text = "/".join(map(str, value)) if isinstance(value, list) else as_text(value)
    as_rate(text)
    return text


def as_words(value: Any) -> list[str]:
    """A list of tags, also from one text with commas."""
    return [word for tag in (value.split(",") if isinstance(value, str) else value) if (word := as_text(tag).strip())]


CONVERTERS: dict[str, Callable[[Any], Any]] = {"float64": as_real, "string": as_text, "list": as_words}
