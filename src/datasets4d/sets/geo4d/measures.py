"""A case's length, picture size and rate: the manifest's where it states them, and else the pictures' own."""

from collections.abc import Iterator

from datasets4d.formats.documents import SOURCE, Keys, StatedSize, dotted, side_of, size_role, sizes_in, words
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError
from datasets4d.sets.geo4d.found import Found, attempt
from datasets4d.sets.geo4d.sequence import Item
from datasets4d.sets.geo4d.statements import Statements, as_count, as_rate, as_rational
from datasets4d.sets.geo4d.view import Measured, View

OWN = "the pictures' own, since the manifest does not state it"


def _is_plain(keys: Keys) -> bool:
    """Whether a value stands directly in a case or in the protocol. One nested deeper may be another thing's."""
    return len(keys) == 1 or (len(keys) == 2 and words(keys[0]) == ("protocol",))


def _confirmed(view: View, what: str, key: str, stated: object) -> bool:
    """Whether values under a key are the pictures' own, as they are in the first sequence that has it."""

    def agrees() -> bool:
        measured = getattr(view.measured, what, None)
        if measured is None:  # leave the question to the next sequence
            raise DataError(view.name)
        return bool(measured == stated)

    return attempt(view.layout.once, (what, key), agrees) is True


def frame_count(view: View, entry: Statements) -> Found | DataError:
    """The frames that the source's files hold. A bad value in the manifest is raised, and a file's fault returned."""
    for own in (entry, view.layout.manifest.protocol):
        found = own.find("num_frames", as_count)
        if found:
            limits.check(own.where, found.key, found.value, limits.FRAMES, "frames")
        is_certain = found and (_is_plain(own.ranked("num_frames")[0][1]) or view.names["num_frames"])
        if found and (is_certain or _confirmed(view, "frames", found.key, found.value)):
            return found
    measured = view.measured
    return measured if isinstance(measured, DataError) else Found(measured.frames, measured.file, "", OWN)


def picture_size(view: View, entry: Statements) -> Found | DataError:
    """(H, W). A bare pair of numbers gets its order from the pictures, once for the set."""
    manifest = view.layout.manifest
    for own in (entry, manifest.general):
        for size in _stated_sizes(own):
            key = dotted(size.keys)
            is_certain = size.ordered and (_is_plain(size.keys) or view.names["height"] or view.names["width"])
            sides = attempt(lambda: tuple(own.converted(key, side, as_count) for side in size.pair))  # noqa: B023
            if isinstance(sides, DataError):
                if is_certain:
                    raise sides
                continue
            limits.check(own.where, "a picture", 3 * sides[0] * sides[1], limits.FRAME_BYTES)
            if is_certain:
                return own.found(size.keys, sides)
            is_square = sides[0] == sides[1]  # which says nothing of the order of other pairs
            for order, hw in (("height first", sides), ("width first", sides[::-1]))[: 1 if size.ordered else 2]:
                if _confirmed(view, "hw", f"{key} {order} {is_square}", hw):
                    return Found(hw, own.file, key, f"stated, {order} as in the first case's pictures")
    measured = view.measured
    if isinstance(measured, DataError):
        return measured
    if measured.hw is None:
        return view.names.missing(entry.where, "height", entry.held(), "picture, and no height and width")
    return Found(measured.hw, measured.file, "", OWN)


def _is_size_key(keys: Keys) -> bool:
    return size_role(keys) is not None and side_of(keys[:-1]) in (None, SOURCE)


def _stated_sizes(own: Statements) -> Iterator[StatedSize]:
    fields = {keys: own.fields[keys] for keys in own.keys_that(_is_size_key)}
    for role in ("height", "width"):
        if own.names[role] and own.ranked(role):
            keys = own.ranked(role)[0][1]
            fields[(*keys[:-1], role)] = own.fields[keys]
    return iter(sizes_in(fields) if fields else ())


def exact_rate(entry: Statements, protocol: Statements) -> Found | None:
    """The rate as a fraction: text, a pair, or an object of its two numbers."""
    for own in (entry, protocol):
        if found := own.find("fps_rational", as_rational):
            return found
        parts = sorted(own.keys_that(_is_part_of_rate), key=lambda keys: keys[-1].lower().startswith("d"))
        if len(parts) == 2:
            return own.found(
                parts[0][:-1], own.converted("fps_rational", [own.fields[keys] for keys in parts], as_rational)
            )
    return None


def _is_part_of_rate(keys: Keys) -> bool:
    return len(keys) > 1 and words(keys[-2])[-2:] == ("fps", "rational") and words(keys[-2])[0] in ("output", "fps")


def rate(view: View, entry: Statements) -> Found | None:
    """Frames a second."""
    protocol = view.layout.manifest.protocol
    if found := entry.find("fps", as_rate):
        return found
    if exact := exact_rate(entry, entry):
        return exact.holding(as_rate(exact.value))
    if found := protocol.find("fps", as_rate) or exact_rate(protocol, protocol):
        return found.holding(as_rate(found.value))
    if found := view.stated(lambda own: own.find("fps", as_rate), "fps"):
        return found
    pictures = attempt(lambda: view.picture_item)
    measured = view.measured if isinstance(pictures, Item) and not pictures.run else None
    return Found(measured.fps, measured.file, "", OWN) if isinstance(measured, Measured) and measured.fps else None
