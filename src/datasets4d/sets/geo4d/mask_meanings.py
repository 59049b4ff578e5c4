"""What a label, a file's name or a line of prose says that a mask marks."""

import re
from functools import lru_cache
from typing import NamedTuple

from datasets4d.formats.documents import words

DYNAMIC, SKY, VALID, COVISIBLE = "dynamic", "sky", "valid", "covisible"


class Marks(NamedTuple):
    """The pixels that are set in a mask are `what`, or with `inverted` all others. The background is not dynamic."""

    what: str
    inverted: bool = False

    def opposite(self) -> Marks:
        """The meaning of the pixels that are not set."""
        return Marks(self.what, not self.inverted)


BY_LABEL = {what: Marks(what) for what in (DYNAMIC, SKY, VALID, COVISIBLE)} | {"background": Marks(DYNAMIC, True)}

_TERMS = {
    r"dynamics?|dyn|moving|motion|foreground|fg": Marks(DYNAMIC),
    r"background|bg|static": Marks(DYNAMIC, True),
    r"sky": Marks(SKY),
    r"valid|validity|alpha": Marks(VALID),
    r"invalid": Marks(VALID, True),
    r"co ?vis(ible|ibility)?|novel view (metrics?|evaluation)|(metrics?|evaluation) (valid )?(region|area)s?"
    r"|(seen|visible|observed) (\w+ )?(by|from|in) (the |any |both )?(source|train\w*|input|cameras|views)": Marks(
        COVISIBLE
    ),
}
_ALL_BUT = re.compile(
    r"~|\b1 ?- ?(?=[a-z])|\b(everything|anything|all( pixels)?) (but|that (is|are) not)\b", re.IGNORECASE
)
_INVERTS = re.compile(
    r"\b(complement|inverse|inverted|negation|non|except|excluding|without|outside|logical not)\b( \w+){0,2} $"
)
_DISCLAIMER = re.compile(
    r"\b(?<!logical )(not|no|nor|neither|never|isn t|unlike|rather than|instead of|unrelated to|do not"
    r"|(different|differs|distinct|separate|separately|apart|independent) (from|of))\b.*"
)
# The card is in Korean, where "is not" and "differs" follow what they deny.
_KOREAN_DISCLAIMER = re.compile("(?:(?!이며|이고)[^.,;()])*?(아니|아님|아닌|다른|다르|다름)")
_OFF = re.compile(r"(?<![\w./-])(0|zeros?|black|false)(?![\w./])(?! ?(or|and|to|-) ?(1|255))", re.IGNORECASE)
_ON = re.compile(r"\b(1|one|255|white|true|non-?zero)\b|[>!]=? ?0", re.IGNORECASE)


@lru_cache(1 << 12)
def meanings_in(text: str) -> frozenset[Marks]:
    """Each meaning that the text gives to a mask's set pixels. What it says that the mask is not counts for nothing."""
    found: set[Marks] = set()
    text = _KOREAN_DISCLAIMER.sub(" ", text[:2000])
    text = _ALL_BUT.sub(" complement of ", text)
    for sentence in re.split(r"[;()]|\. |\bbut\b", re.sub("[가-힣]+", " ", text)):
        for clause in sentence.split(","):
            spoken = " ".join(words(clause))
            kept = _DISCLAIMER.sub("", spoken)
            is_about_unset = _OFF.search(clause) and not _ON.search(clause)
            found |= {marks.opposite() if is_about_unset else marks for marks in _terms_in(kept)}
            if kept != spoken:  # the rest of the sentence goes on with what it is not
                break
    if Marks(COVISIBLE) in found:  # which is a kind of valid region
        found.discard(Marks(VALID))
    return frozenset(found)


def _terms_in(text: str) -> list[Marks]:
    return [
        marks.opposite() if _INVERTS.search(text[: found.start()]) else marks
        for pattern, marks in _TERMS.items()
        for found in re.finditer(rf"\b({pattern})\b", text)
    ]


def is_ruled_out(marks: Marks, text: str) -> bool:
    """Whether the text says that the mask is not this."""
    disclaimer = _DISCLAIMER.search(" ".join(words(text[:2000])))
    return disclaimer is not None and marks in _terms_in(disclaimer[0])
