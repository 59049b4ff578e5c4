"""The masks of a sequence: what each one is declared to mean, and which of them a column is."""

import re
from functools import cached_property
from typing import NamedTuple

from datasets4d.formats.documents import TARGET, spelling, words
from datasets4d.formats.mask_files import MASK_NPY, MASK_VIDEO
from datasets4d.formats.npz import NPZ
from datasets4d.runtime.errors import DataError
from datasets4d.sets.geo4d.found import Found, narrow
from datasets4d.sets.geo4d.mask_declarations import INVERTED, Declaration, core_of
from datasets4d.sets.geo4d.mask_meanings import BY_LABEL, COVISIBLE, SKY, VALID, Marks, is_ruled_out, meanings_in
from datasets4d.sets.geo4d.mask_places import array_in, items_at, may_hold_frames
from datasets4d.sets.geo4d.roles import MASK_WORDS
from datasets4d.sets.geo4d.sequence import Item, Sequence

Meanings = frozenset[Marks]


class Mask(NamedTuple):
    """A file or run that holds a mask."""

    item: Item
    array: str | None  # its key in an npz file
    marks: Marks | None  # None where what it means is not understood
    declaration: Declaration | None  # None if only its name tells


class Masks:
    """`tiers` are the declarations of the case, of the sequence's own files, and of the manifest. The first wins."""

    def __init__(self, sequence: Sequence, tiers: list[tuple[Declaration, ...]], scene: str) -> None:
        self.sequence, self._scene = sequence, scene
        self._tiers = [[own for own in tier if own.side in (None, sequence.side)] for tier in tiers]
        places = {own: self._place(own) for tier in self._tiers for own in tier}
        self._items = {own: items for own, items in places.items() if items is not None}  # by declaration

    def _place(self, declaration: Declaration) -> list[Item] | None:
        """The items at a declaration's paths. None if those are another sequence's."""
        is_targets = Marks(COVISIBLE) in self._meanings(declaration)  # the others are the source's, unless it says so
        is_ours = bool(declaration.side) or is_targets == (self.sequence.side == TARGET)
        places = [items_at(self.sequence, path, self._scene, may_lie_outside=is_ours) for path in declaration.paths]
        return None if places and all(items is None for items in places) else next(filter(None, places), [])

    def _meanings(self, declaration: Declaration) -> Meanings:
        """What a declaration says that its mask marks. Its prose wins over its label, which only settles a doubt."""
        texts = [text.strip().lower() for text in (*declaration.prose, declaration.label)]
        for meaning, marks in BY_LABEL.items():
            if any(name.lower() in texts for name in self.sequence.names[f"means_{meaning}"]):
                return frozenset({marks})
        if INVERTED in declaration.prose:
            return frozenset()
        by_prose = frozenset(marks for text in declaration.prose for marks in meanings_in(text))
        if by_prose & {marks.opposite() for marks in by_prose}:
            return by_prose
        one_word = frozenset(BY_LABEL[spelling(text)] for text in declaration.prose if spelling(text) in BY_LABEL)
        if len(one_word) == 1:
            return one_word
        item_names = [item.name for item in self.sequence.items]
        if declaration.prose and declaration.label in (*declaration.paths, *item_names):  # a file's name is no meaning
            return by_prose
        by_label = meanings_in(declaration.label.rpartition("/")[2])
        by_label = frozenset(own for own in by_label if not any(is_ruled_out(own, text) for text in declaration.prose))
        if (by_label, by_prose) == ({Marks(COVISIBLE)}, {Marks(VALID)}) and not declaration.in_alpha:
            return by_label  # the card calls it a valid region too
        return by_prose & by_label or by_prose or by_label

    def _about(self, item: Item, array: str | None) -> list[Declaration]:
        """The declarations of a mask: by its path, or by the label that one of those or else its name gives it."""
        by_path = [own for own, items in self._items.items() if item in items and _is_for(own, array)]
        by_name = next(filter(None, map(core_of, [array or "", *reversed(item.name.split("/"))])), "")
        cores = {core_of(own.label) for own in by_path} or {by_name}
        by_label = [own for own in self._items if not own.paths and not cores.isdisjoint(_cores_of(own))]
        return by_path + [own for own in by_label if _is_named_as_mask(item) or self._meanings(own) or _is_listed(own)]

    def _mask(self, item: Item, array: str | None) -> Mask | None:
        """The item as a mask, or None if nothing says that it is one."""
        about = self._about(item, array)
        with_prose = ([own for own in about if own.prose and own in tier] for tier in self._tiers)
        deciding = next(filter(None, with_prose), about)
        meanings = frozenset(marks for own in deciding for marks in self._meanings(own))
        if meanings or any(own.prose for own in deciding):
            return Mask(item, array, _only(meanings), deciding[0])
        if item in self.sequence.named("sky_file"):
            return Mask(item, array, Marks(SKY), None)
        if about or _is_named_as_mask(item):
            return Mask(item, array, _only(meanings_in(array or "") or _meanings_in_name(item)), None)
        return None

    @cached_property
    def by_item(self) -> dict[str, Mask]:
        """Each mask by its item's name. No file is opened, so an npz of several masks is here as one."""
        masks = (self._mask(item, None) for item in self.sequence.items if may_hold_frames(item))
        return {mask.item.name: mask for mask in masks if mask}

    def _arrays_of(self, mask: Mask) -> list[Mask]:
        """A mask for each array of frames in an npz file."""
        if mask.item.suffix != ".npz":
            return [mask]
        with self.sequence.open(mask.item) as file:
            keys = [key for key, stored in NPZ.describe(file).arrays.items() if len(stored.shape) == 3]
        if not keys or (len(keys) == 1 and mask.marks):
            return [mask._replace(array=next(iter(keys), None))]
        by_key = [self._mask(mask.item, key) or Mask(mask.item, key, None, None) for key in keys]
        return by_key if len(keys) > 1 or by_key[0].marks else [mask]

    def is_in_alpha(self) -> bool | None:
        """Whether the valid mask is declared to be the pictures' alpha channel. None if it is not declared at all."""
        valid = [own for own in self._items if Marks(VALID) in self._meanings(own)]
        return any(own.in_alpha for own in valid) if valid else None

    def find(self, what: str, pictures: Item | None, *, expected: bool) -> Found | None:
        """The reference to the mask that marks `what`. A name alone counts only where the card has it `expected`."""
        masks = [mask for mask in self.by_item.values() if mask.item != pictures]
        masks = [own for mask in masks if not mask.marks or mask.marks.what == what for own in self._arrays_of(mask)]
        fitting = [mask for mask in masks if mask.marks and mask.marks.what == what and (mask.declaration or expected)]
        fitting = narrow(fitting, lambda mask: mask.declaration, lambda mask: mask.marks == Marks(what))
        if len(fitting) > 1:
            listed = " and ".join(mask.item.name + (f":{mask.array}" if mask.array else "") for mask in fitting)
            raise DataError(f"{self.sequence.name}: {listed} are all {what} masks. {_advice(what)}")
        if fitting:
            return self._found(fitting[0])
        for mask in masks:
            if mask.marks is None and (expected or (mask.declaration and Marks(what) in _meanings_in_name(mask.item))):
                raise self._not_understood(mask, what)
        return None

    def require_undeclared(self, what: str, *, expected: bool) -> None:
        """Refuse to do without a declared mask: one that is `expected`, or that its own case or sequence places."""
        for declaration, items in self._items.items():
            is_about_it = any(marks.what == what for marks in self._meanings(declaration))
            is_placed_here = declaration.paths and declaration not in self._tiers[-1]
            if is_about_it and not items and (expected or is_placed_here):
                where = ", at ".join((declaration.key, *declaration.paths))
                raise DataError(
                    f"{self.sequence.name}: {declaration.file} declares a {what} mask ({where}), and the sequence "
                    f"holds only: {self.sequence.held()}. {_advice(what)}"
                )

    def _not_understood(self, mask: Mask, what: str) -> DataError:
        where = f"{self.sequence.name}: the mask {mask.item.name!r}"
        if mask.declaration is None or not mask.declaration.prose:
            return DataError(f"{where} is not declared to mean one thing. {_advice(what)}")
        prose = f"{max(mask.declaration.prose, key=len)!r:.300}"
        return DataError(
            f"{where} means {prose} ({mask.declaration.file}), which is not clearly one of {', '.join(BY_LABEL)}. "
            f'If it is one, pass names={{"means_{what}": {prose}}} or the like'
        )

    def _found(self, mask: Mask) -> Found:
        is_inverted = bool(mask.marks and mask.marks.inverted)
        format = {".mp4": MASK_VIDEO, ".npy": MASK_NPY}.get(mask.item.suffix, NPZ)
        convert = "zero" if is_inverted else "nonzero"
        reference = self.sequence.reference(format, mask.item, key=mask.array, dtype="bool", convert=convert)
        rule = f"declared in {mask.declaration.file} as {mask.declaration.key}" if mask.declaration else "by its name"
        return Found(reference, mask.item.path, mask.array or "", rule + (", inverted" if is_inverted else ""))


def _advice(what: str) -> str:
    return f'Say which it is with rewrite=lambda entry: entry | {{"masks": {{"<path>": {{"meaning": "{what}"}}}}}}'


def _is_listed(declaration: Declaration) -> bool:
    """Whether it is one of an object of masks, so that its label is a mask's whatever it means."""
    return bool(core_of(declaration.label) and MASK_WORDS.intersection(words(declaration.key)))


def _is_for(declaration: Declaration, array: str | None) -> bool:
    """Whether a declaration of an npz file is about this one of its arrays."""
    key = declaration.array or next(filter(None, map(array_in, declaration.paths)), None)
    return array is None or (key == array if key else core_of(array) in _cores_of(declaration))


def _cores_of(declaration: Declaration) -> list[str]:
    """What a declaration calls its mask: its key or, in a list of records, its `name` or `type`."""
    core = core_of(declaration.label)
    return [core] if core else [core, *(core_of(text) for text in declaration.prose if " " not in text)]


def _meanings_in_name(item: Item) -> Meanings:
    """Without the sequence's own name, which may be `sky-diving`."""
    in_order = [word for word in re.findall(r"[^\W_]+", item.name.lower()) if word in item.words]
    return meanings_in(" ".join(in_order or sorted(item.words)))


def _is_named_as_mask(item: Item) -> bool:
    return bool(item.words & MASK_WORDS or _meanings_in_name(item))


def _only(meanings: Meanings) -> Marks | None:
    return next(iter(meanings)) if len(meanings) == 1 else None
