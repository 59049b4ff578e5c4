"""What a camera file's reader is told from outside the file."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from datasets4d.formats.cameras.conventions import Convention
from datasets4d.formats.documents import CONTROL, SOURCE, TARGET, Keys, is_foreign, side_of, words_in
from datasets4d.kinds import Size

# The roles of `names=` that concern a camera file.
ROLES = {
    "camera_frames": "The list of a camera file's frames",
    "camera_picture": "A frame's picture, by whose number the frames are ordered",
    "camera_matrix": "The poses",
    "camera_intrinsics": "The pinhole matrices, or (fx, fy, cx, cy)",
    "camera_fx": "The focal length along x",
    "camera_fy": "The focal length along y",
    "camera_cx": "The principal point's x",
    "camera_cy": "The principal point's y",
    "camera_convention": "Not a name but the convention of all poses, whatever is declared, such as `opengl c2w`",
}


class Hints(NamedTuple):
    """A reference stores them in its `names`, as `role=value`."""

    side: str = SOURCE  # whose camera it is
    convention: Convention = Convention()  # the manifest's
    hw: Size | None = None  # of the pictures
    beside: tuple[str, ...] = ()  # the sequence's other documents, which may declare a convention too
    names: tuple[tuple[str, str], ...] = ()  # (role, a user's name for it)
    consecutive: bool = False  # whether the pictures are files that are numbered without a gap

    def to_stored(self) -> list[str]:
        """The `names` field of a reference."""
        own = {"side": self.side, **self.convention._asdict(), "size": self.hw and f"{self.hw[0]}x{self.hw[1]}"}
        pairs = [
            *own.items(),
            ("consecutive", self.consecutive),
            *(("beside", path) for path in self.beside),
            *self.names,
        ]
        return [f"{role}={value}" for role, value in pairs if value]

    @classmethod
    def from_stored(cls, stored: Sequence[str] | None) -> Self:
        """The hints of a `names` field. A size that is not two numbers is a ValueError."""
        pairs = [(role, value) for role, _, value in (text.partition("=") for text in stored or ())]
        own: Mapping[str, str] = dict(pairs)
        height, width = map(int, own.get("size", "0x0").split("x"))
        return cls(
            own.get("side", SOURCE),
            Convention(own.get("axes"), own.get("direction")),
            (height, width) if height else None,
            tuple(value for role, value in pairs if role == "beside"),
            tuple((role, value) for role, value in pairs if role in ROLES),
            "consecutive" in own,
        )

    def named(self, role: str) -> list[str]:
        """The user's names for a role."""
        return [name for own, name in self.names if own == role]

    def is_ours(self, keys: Keys) -> bool:
        """Whether the keys speak of this camera as it is stored. A control's file may call it the target."""
        if self.side == SOURCE:
            others = words_in(keys) & {TARGET, CONTROL}
            return not is_foreign(keys) and not others
        return not is_foreign(keys) and side_of(keys[-1:]) != SOURCE and side_of(keys) != SOURCE
