"""One camera's view of a scene: which of a sequence's files are its pictures, cameras, masks, times and caption."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from datasets4d.formats.cameras import C2W, CAMERAS
from datasets4d.formats.cameras.conventions import Convention
from datasets4d.formats.cameras.hints import ROLES, Hints
from datasets4d.formats.documents import SOURCE, PerFrame, side_of, sizes_in
from datasets4d.formats.mp4 import MP4
from datasets4d.formats.reference import Reference
from datasets4d.kinds import Grid, Size
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.sets.geo4d import captions
from datasets4d.sets.geo4d.entry import CAMERA_FILE
from datasets4d.sets.geo4d.facts import FACTS
from datasets4d.sets.geo4d.found import Found, attempt, narrow
from datasets4d.sets.geo4d.headers import PngHeader, png_header
from datasets4d.sets.geo4d.manifest import Manifest
from datasets4d.sets.geo4d.mask_declarations import Declaration, declarations_in
from datasets4d.sets.geo4d.mask_meanings import VALID, Marks
from datasets4d.sets.geo4d.mask_places import may_hold_frames
from datasets4d.sets.geo4d.masks import Masks
from datasets4d.sets.geo4d.names import Names, ambiguous
from datasets4d.sets.geo4d.roles import CAMERA_WORDS, CAPTION_WORDS, LENS_WORDS, MASK_WORDS, PICTURE_WORDS, POSE_WORDS
from datasets4d.sets.geo4d.runs import Run
from datasets4d.sets.geo4d.sequence import Item, Mentions, Sequence
from datasets4d.sets.geo4d.statements import Statements, as_count
from datasets4d.sets.geo4d.times import find_times

_NO_PICTURE_WORDS = {"extras", "depth", "depths", "disparity", "normal", "normals", "flow", "seg", "segmentation"}
_NO_PICTURE_WORDS |= {"preview", "previews", "thumbnail", "thumbnails", "original", "raw"}
_NO_CAMERA_WORDS = CAPTION_WORDS | MASK_WORDS | {"extras", "mapping", "vipe", "fsff", "original", "raw", "depth"}


class Declared(NamedTuple):
    """What a case and its manifest declare of one camera."""

    convention: Convention
    faults: tuple[tuple[str, str], ...]  # why its `c2w` or its `intrinsics` cannot be given

    def require(self, key: str) -> Convention:
        """The convention, unless this column has a fault."""
        if key in dict(self.faults):
            raise DataError(dict(self.faults)[key])
        return self.convention


class Said(NamedTuple):
    """All that a case's entry says of one of its sequences. Cases that say the same share one `View`."""

    side: str
    path: str
    mentions: Mentions
    masks: tuple[Declaration, ...]
    camera: Declared
    scene: str


class Measured(NamedTuple):
    """What a sequence's files say. A part is None where they do not."""

    file: str
    frames: int
    hw: Size | None
    fps: float | None = None


class Layout:
    """What has been worked out for a whole set. Each file is checked against it as it is read."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.masks = declarations_in(manifest.general.fields, manifest.path, manifest.names)
        self._answers: dict[tuple[Any, ...], Any] = {}

    def once(self, question: tuple[Any, ...], answer: Callable[[], Any]) -> Any:
        """The answer of the first sequence that had one."""
        if question not in self._answers:
            self._answers[question] = answer()
        return self._answers[question]


def camera_reference(file: Reference, key: str, count: int | None, hints: Hints) -> Reference:
    """The poses or intrinsics in a camera file."""
    shape = None if count is None else [count, *((4, 4) if key == C2W else (3, 3))]
    return file.replace(key=key, shape=shape, dtype="float64", grid=Grid(hw=hints.hw), names=_stored(hints))


_stored = lru_cache(256)(Hints.to_stored)  # thousands of controls have the same hints


def camera_names(names: Names) -> tuple[tuple[str, str], ...]:
    """The user's names that concern camera files."""
    return tuple((role, name) for role, own in names.items() if role in ROLES for name in own)


def _is_mentioned_as_pictures(item: Item) -> bool:
    return item.mentioned and bool(item.words & PICTURE_WORDS)


class View:
    """Each part is found when it is asked for, so that a fault of one leaves the others. References have no shape."""

    def __init__(self, layout: Layout, said: Said) -> None:
        self.layout, self.said, self.config = layout, said, layout.manifest.config
        self.sequence = Sequence(layout.manifest, said.side, said.path, said.mentions)
        self.names, self.name = self.sequence.names, self.sequence.name

    @cached_property
    def masks(self) -> Masks:
        """The camera file is searched for declarations only if the others leave a mask unexplained."""
        sequence, scene = self.sequence, self.said.scene
        has_choice = sum(map(may_hold_frames, sequence.items)) > 1
        own = tuple(self._declarations(sequence.documents if has_choice else []))
        masks = Masks(sequence, [self.said.masks, own, self.layout.masks], scene)
        explained = [mask for mask in masks.by_item.values() if mask.declaration]
        if sum(map(may_hold_frames, sequence.items)) - len(explained) > 1:
            camera = attempt(self._camera_item, C2W)
            if isinstance(camera, Item) and camera.suffix == ".json":
                in_cameras = attempt(self._declarations, [camera])  # its own columns report a fault of it
                own += () if isinstance(in_cameras, DataError) else tuple(in_cameras)
                masks = Masks(sequence, [self.said.masks, own, self.layout.masks], scene)
        return masks

    def _declarations(self, items: list[Item]) -> list[Declaration]:
        return [
            own
            for item in items
            for own in declarations_in(self.sequence.statements(item).fields, item.path, self.names)
        ]

    @cached_property
    def picture_item(self) -> Item:
        """The one video or run of PNGs that is no mask."""
        sequence = self.sequence
        found = sequence.named("pictures")
        if not found:
            found = [item for item in sequence.items if item.run or item.suffix == ".mp4"]
            found = [item for item in found if _is_mentioned_as_pictures(item) or not item.words & _NO_PICTURE_WORDS]
            found = [item for item in found if self._is_no_mask(item)]
        found = narrow(
            found,
            _is_mentioned_as_pictures,
            lambda item: item.run is None or len(item.run.names) > 1,
            lambda item: bool(item.run) == FACTS[self.config].has_pngs,
            lambda item: item.run is None or self._header(item).is_colour,
            lambda item: item.words and item.words <= PICTURE_WORDS | {"frame"},
        )
        if len(found) > 1:
            raise ambiguous(self.name, "pictures", "its pictures", [item.name for item in found])
        if not found:
            raise self.names.missing(self.name, "pictures", sequence.held(), "MP4 or numbered PNGs that are no mask")
        return found[0]

    def _is_no_mask(self, item: Item) -> bool:
        """Pictures are declared as a mask where their alpha channel is one."""
        masks = attempt(lambda: self.masks)
        if isinstance(masks, DataError):  # the mask columns report it
            return bool(item.words & PICTURE_WORDS) and not item.words & MASK_WORDS
        mask = masks.by_item.get(item.name)
        if mask is None:
            return True
        is_alpha = mask.declaration and mask.declaration.in_alpha and mask.marks == Marks(VALID) and item.run
        return bool(is_alpha) and not item.words & MASK_WORDS and self._header(item).has_alpha

    def _header(self, item: Item) -> PngHeader:
        with self.sequence.open(item) as file:
            return png_header(file)

    @cached_property
    def pictures(self) -> Found:
        """The reference to them."""
        item = self.picture_item
        rule = "the one video or run of PNGs that is no mask"
        return self.sequence.found(item, self.sequence.reference(MP4, item, dtype="uint8"), rule)

    @cached_property
    def measured(self) -> Measured | DataError:
        """From the pictures' header or, if they cannot be read, from the camera file."""
        measured = attempt(self._measure_pictures)
        from_cameras = attempt(self._measure_cameras) if isinstance(measured, DataError) else None
        return from_cameras if isinstance(from_cameras, Measured) else measured

    def _measure_pictures(self) -> Measured:
        item = self.picture_item
        if item.run:
            header = self._header(item)
            return Measured(item.path, len(item.run.names), (header.height, header.width))
        with self.sequence.open(item) as file:
            layout = MP4.describe(file)
        count, height, width, _ = layout.arrays[""].shape
        return Measured(item.path, count, (height, width), layout.values["fps"])

    def _measure_cameras(self) -> Measured:
        camera, source = self.camera(C2W, None, None), self.layout.manifest.source
        count = len(CAMERAS.reading(camera.value, source).values)
        sizes = [size.pair for size in sizes_in(CAMERAS.fields(camera.value, source)) if size.ordered]
        if not sizes:
            return Measured(camera.file, count, None)
        with as_data_error(camera.value.name, "its height and width are not a size", ValueError, TypeError):
            height, width = (as_count(side[0] if isinstance(side, PerFrame) else side) for side in sizes[0])
        return Measured(camera.file, count, (height, width))

    def mask(self, what: str, *, expected: bool) -> Found | None:
        """The mask that marks `what`, which the card may have `expected` in this set."""
        pictures = attempt(lambda: self.picture_item)
        item = pictures if isinstance(pictures, Item) else None
        if found := self.masks.find(what, item, expected=expected):
            return found
        may_be_alpha = what == VALID and expected and self.masks.is_in_alpha() is not False
        if may_be_alpha and self.picture_item.run and self._header(self.picture_item).has_alpha:
            reference = self.pictures.value.replace(dtype="bool", convert="alpha")
            return Found(reference, self.picture_item.path, "", "the pictures' alpha channel")
        self.masks.require_undeclared(what, expected=expected)
        return None

    def _camera_item(self, key: str) -> Item:
        """The card's `transforms.json`, or else the file that holds such values. That is looked for once in a set."""
        sequence = self.sequence
        if self.names["camera_file"]:
            found = sequence.named("camera_file")
        else:
            found = [item for item in sequence.items if item.suffix in (".json", ".npz", ".npy")]
            found = [item for item in found if not item.words & _NO_CAMERA_WORDS]
            found = narrow(found, lambda item: item.words & (CAMERA_WORDS | POSE_WORDS | LENS_WORDS))
            found = narrow(found, lambda item: side_of(tuple(item.words)) in (None, self.said.side))
        if len(found) > 1:
            question = (key, self.said.side, *(item.words | {item.suffix} for item in found))
            found = [found[position] for position in self.layout.once(question, lambda: self._holding(found, key))]
        if not found:
            raise self.names.missing(self.name, "camera_file", sequence.held(), "camera file")
        return found[0]

    def _holding(self, items: list[Item], key: str) -> list[int]:
        """The position of the one item that holds the poses or the intrinsics."""
        hints = Hints(self.said.side, names=camera_names(self.names))
        preferred = narrow(items, lambda item: item.mentioned, lambda item: item.name.lower().endswith(CAMERA_FILE))
        faults = []
        self.layout.manifest.files.opened.update(item.path for item in items)
        for group in (preferred, items):
            readings = [
                attempt(
                    CAMERAS.reading,
                    camera_reference(self.sequence.reference(CAMERAS, item), key, None, hints),
                    self.layout.manifest.source,
                )
                for item in group
            ]
            faults += [own for own in readings if isinstance(own, DataError)]
            read = [(item, own.values) for item, own in zip(group, readings) if not isinstance(own, DataError)]
            if any(values.shape != read[0][1].shape or abs(values - read[0][1]).max() > 1e-3 for _, values in read):
                raise ambiguous(self.name, "camera_file", "its camera file", [item.name for item, _ in read])
            if read:
                return [items.index(read[0][0])]
            if not all(": found no " in str(fault) for fault in faults):  # it has them, and they cannot be used
                break
        raise next((fault for fault in faults if ": found no " not in str(fault)), faults[0])

    def camera(self, key: str, count: int | None, hw: Size | None) -> Found:
        """The reference to the poses or the intrinsics."""
        item, convention = self._camera_item(key), self.said.camera.require(key)
        beside = tuple(own.path for own in self.sequence.documents if own != item and key == C2W)
        pictures = attempt(lambda: self.picture_item.run)
        consecutive = isinstance(pictures, Run) and pictures.is_consecutive
        hints = Hints(self.said.side, convention, hw, beside, camera_names(self.names), consecutive)
        return self.sequence.found(
            item, camera_reference(self.sequence.reference(CAMERAS, item), key, count, hints), ""
        )

    @cached_property
    def mapping_item(self) -> Item | None:
        """The card's `extras/temporal_mapping.json` or `extras/frame_mapping.json`, or another that is called so."""
        cards = "frame" if self.config == "dycheck" else "temporal"
        return self.sequence.choose(
            "mapping_file",
            "its mapping file",
            lambda item: item.suffix == ".json" and "mapping" in item.words,
            lambda item: cards in item.words,
            lambda item: side_of(tuple(item.words)) == self.said.side,
        )

    @cached_property
    def mapping(self) -> Any:
        """The mapping file's content, or None."""
        return self.mapping_item and self.sequence.read_json(self.mapping_item)

    @cached_property
    def times(self) -> Found | None:
        """The original time of each stored frame, if there is a mapping file."""
        item = self.mapping_item
        if item is None:
            return None
        where = f"{self.layout.manifest.source}/{item.path}"
        times, key = find_times(where, self.mapping, self.names, self.config, self.said.side)
        return Found(times, item.path, key, "the integers that are neither the output index nor a camera's")

    @property
    def time_ids(self) -> Found | None:
        """What a DyCheck pair is matched by: the times, or without them the ids in the pictures' names."""
        pictures = None if self.times or self.config != "dycheck" else attempt(lambda: self.picture_item)
        if isinstance(pictures, Item) and pictures.run and pictures.run.has_time_ids:
            return Found(pictures.run.numbers, pictures.path, "", "")
        return self.times

    def stated(self, find: Callable[[Statements], Found | None], role: str) -> Found | None:
        """What `find` gives in the sequence's own documents, or in its camera file if the set's first has the role."""
        for item in self.sequence.documents:
            if found := find(self.sequence.statements(item)):
                return found
        camera = attempt(self._camera_item, C2W)
        if not isinstance(camera, Item) or camera.suffix != ".json" or role not in ("caption", "target_caption", "fps"):
            return None

        def has_role() -> bool:
            statements = attempt(self.sequence.statements, camera)
            return isinstance(statements, Statements) and bool(statements.ranked(role))

        return find(self.sequence.statements(camera)) if self.layout.once((role, self.said.side), has_role) else None

    @cached_property
    def caption(self) -> Found | None:
        """The caption in the sequence's own files."""
        found = captions.own_caption(self.sequence)
        for role in ["caption"] if self.said.side == SOURCE else ["target_caption", "caption"]:
            found = found or self.stated(lambda own, role=role: captions.stated_caption(own, role, self.sequence), role)  # type: ignore[misc]
        return found
