"""What a packet's own headers say about its picture: for VP9, AV1, MPEG-4 Part 2 and codecs without prediction."""

import re
from collections.abc import Callable
from typing import NamedTuple

Read = Callable[[int, int], bytes]  # the file's bytes at an offset, up to a length


class Irregular(Exception):
    """The stream is not, or may not be, what the container says. Only decoding from the start can number its frames."""


class Unparsable(Exception):
    """A packet is so damaged that the decoder refuses it too. That is no reason to doubt the packets of other GOPs."""


class Count(NamedTuple):
    """A count of which a header holds only the low bits."""

    low: int
    bits: int

    def nearest(self, other: int) -> int:
        """Of the whole counts with these low bits, the nearest to another."""
        highest = other + (1 << self.bits - 1)
        return highest - (highest - self.low) % (1 << self.bits)


class Header(NamedTuple):
    """Of a packet that holds one picture, and changes no setting of the decoder."""

    is_entry: bool = False  # decoding may begin here: this picture and those shown after it need no earlier packet
    is_restart: bool = False  # and no later packet needs an earlier one, or is shown before one
    is_disposable: bool = False  # no picture is predicted from it
    is_reordered: bool | None = None  # whether it is shown before an earlier packet, if the header says that
    order: Count | None = None  # its picture order count
    serial: Count | None = None  # how many anchors are decoded before it
    is_anchor: bool = True  # whether the counts that follow are relative to this one's


class Bits:
    """Fields of a header, from the highest bit on."""

    def __init__(self, data: bytes) -> None:
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def read(self, count: int = 1) -> int:
        """An unsigned number of that many bits."""
        self._left -= count
        if self._left < 0:
            raise Irregular
        return self._value >> self._left & (1 << count) - 1

    def count(self, bits: int) -> Count:
        """The low bits of a count."""
        return Count(self.read(bits), bits)

    def unsigned(self) -> int:
        """An Exp-Golomb number."""
        zeros = self._left - (self._value & (1 << self._left) - 1).bit_length()
        return self.read(2 * zeros + 1) - 1

    def signed(self) -> int:
        """A signed Exp-Golomb number."""
        code = self.unsigned()
        return (code + 1) // 2 if code % 2 else -code // 2


class Parser:
    """Reads the headers of one codec's packets. This one is for a codec whose pictures all stand alone."""

    size: tuple[int, int] | None = None  # the (height, width) that the extradata states
    placeholder_bytes = 0  # a packet up to this size may hold no picture
    counts_pictures = False  # whether headers have a picture order count
    drops_orphans = False  # whether the decoder gives no picture for a packet whose references are missing

    def __init__(self, extradata: bytes) -> None:
        self.extradata = extradata
        self.options: dict[str, str] = {}  # what the packets so far have told the decoder, and it would remember

    def parse(self, read: Read, start: int, stop: int, *, whole: bool = True) -> Header:
        """The header of the packet in this span. Without `whole`, as little as possible is read beyond its start.

        Raises `Irregular` for a packet that has no picture, several, or new settings.
        """
        return Header(is_entry=True, is_restart=True)


def require(condition: object) -> None:
    """Give up on the container's word unless the condition holds."""
    if not condition:
        raise Irregular


class Vp9Parser(Parser):
    def parse(self, read: Read, start: int, stop: int, *, whole: bool = True) -> Header:
        starts = self._frame_starts(read, start, stop) if whole else [start]
        shown, keys = zip(*(self._frame(read(at, 2)) for at in starts))
        require(sum(shown) == 1)
        return Header(is_entry=keys[0], is_restart=keys[0], is_reordered=False)

    @staticmethod
    def _frame_starts(read: Read, start: int, stop: int) -> list[int]:
        """A superframe holds several frames, and ends with their sizes between two equal marker bytes."""
        marker = read(stop - 1, 1)[0]
        count, width = (marker & 7) + 1, (marker >> 3 & 3) + 1
        index_length = 2 + count * width
        if marker >> 5 != 6 or index_length > stop - start:
            return [start]
        index = read(stop - index_length, index_length)
        starts = [start]
        for at in range(1, 1 + (count - 1) * width, width) if index[0] == marker else ():
            starts.append(starts[-1] + int.from_bytes(index[at : at + width], "little"))
        if starts[-1] >= stop:
            raise Unparsable
        return starts

    @staticmethod
    def _frame(data: bytes) -> tuple[bool, bool]:
        """Whether the frame is shown, and whether it is a keyframe."""
        bits = Bits(data)
        if bits.read(2) != 2:
            raise Unparsable
        if bits.read(2) == 3:  # this profile has a reserved bit
            bits.read()
        if bits.read():  # show_existing_frame
            return True, False
        is_key = not bits.read()
        return bool(bits.read()), is_key


class Av1Parser(Parser):
    SEQUENCE_HEADER, FRAME_HEADER, FRAME = 1, 3, 6

    def parse(self, read: Read, start: int, stop: int, *, whole: bool = True) -> Header:
        has_sequence = False
        frames: list[int] = []  # the first four bits of each frame's header
        while start < stop and (whole or not frames):
            kind, payload, start = self._unit(read, start, stop)
            has_sequence |= kind == self.SEQUENCE_HEADER
            if kind in (self.FRAME_HEADER, self.FRAME):
                frames.append(Bits(read(payload, 1)).read(4))
        # The bits are show_existing_frame, then frame_type (0 for a keyframe) and show_frame.
        require(sum(bool(bits & 0b1001) for bits in frames) == 1)
        is_key = has_sequence and frames[0] == 0b0001
        return Header(is_entry=is_key, is_restart=is_key, is_reordered=False)

    @staticmethod
    def _unit(read: Read, start: int, stop: int) -> tuple[int, int, int]:
        """The type of the OBU at `start`, and the span of its payload."""
        bits = Bits(read(start, min(10, stop - start)))
        kind, has_extension, has_size, _ = bits.read(5), bits.read(), bits.read(), bits.read()
        bits.read(8 * has_extension)
        payload, size, shift, more = start + 1 + has_extension, 0, 0, has_size
        while more:
            more = bits.read()
            size |= bits.read(7) << shift
            payload, shift = payload + 1, shift + 7
        if not kind or payload + size > stop:
            raise Unparsable
        return kind, payload, payload + size if has_size else stop


class Mpeg4Parser(Parser):
    placeholder_bytes = 8  # a VOP that is not coded, or that stands in for a packed B-frame
    HEAD_BYTES = 512  # the settings before a VOP are far shorter
    _START = b"\0\0\1"
    _VOP = re.compile(b"\0\0\1\xb6(.)", re.DOTALL)

    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        require(not re.search(rb"DivX\d+(b|Build)\d+p", extradata))  # B-frames are packed with the VOP before

    def parse(self, read: Read, start: int, stop: int, *, whole: bool = True) -> Header:
        head = read(start, min(self.HEAD_BYTES, stop - start))
        vop = self._VOP.search(head)
        if vop is None:
            require(not head.startswith(self._START))
            raise Unparsable
        for unit in head[: vop.start()].split(self._START)[1:]:
            is_setting = b"\x20" <= unit < b"\x30" or unit[:1] == b"\xb2"  # user data select the encoder's quirks
            require(not is_setting or unit in self.extradata)
        kind = "IPBS"[vop[1][0] >> 6]
        return Header(is_entry=kind == "I", is_reordered=kind == "B")
