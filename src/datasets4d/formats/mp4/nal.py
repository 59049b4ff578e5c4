"""What a packet's own headers say about its picture: for H.264 and HEVC. Fields have the standards' names."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from datasets4d.formats.mp4.headers import Bits, Count, Header, Irregular, Parser, Read, Unparsable, require

HEAD_BYTES = 32  # of a NAL unit: enough for its length, and a slice header up to the picture order count
SETTINGS_BYTES = 4 << 10  # of a parameter set or of SEI messages


class _Sequence(NamedTuple):
    """What a slice header's layout depends on, from its sequence parameter set."""

    plane_bits: int
    order_bits: int  # 0 if slices have no picture order count
    frame_number_bits: int = 0
    has_fields: bool = False
    is_in_order: bool = False  # whether pictures are shown as they are decoded


def _unescaped(data: bytes) -> bytes:
    return data.replace(b"\0\0\3", b"\0\0")


def _cropped(bits: Bits, height: int, width: int, chroma_format: int, rows: int = 1) -> tuple[int, int]:
    """The size inside the cropping window, which is counted in chroma samples."""
    left, right, top, bottom = (bits.unsigned() for _ in range(4)) if bits.read() else (0, 0, 0, 0)
    step_y, step_x = {1: (2, 2), 2: (1, 2)}.get(chroma_format, (1, 1))
    return height - (top + bottom) * step_y * rows, width - (left + right) * step_x


class _NalParser(Parser):
    """In MP4 each NAL unit follows its length, and the extradata lists the parameter sets."""

    counts_pictures = True
    length_bytes: int

    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        require(extradata[:1] == b"\1")
        self._sequences: dict[int, _Sequence] = {}

    def _listed(self, bits: Bits, count: int) -> Iterator[bytes]:
        """That many parameter sets of the extradata."""
        for _ in range(count):
            length = bits.read(16)
            yield _unescaped(bits.read(8 * length).to_bytes(length))

    def _units(self, read: Read, start: int, stop: int) -> Iterator[tuple[bytes, int, int]]:
        """The first bytes, the offset and the length of each NAL unit."""
        while start < stop:
            head = read(start, min(HEAD_BYTES, stop - start))
            length = int.from_bytes(head[: self.length_bytes])
            start += self.length_bytes
            if not 0 < length <= stop - start:
                raise Unparsable
            yield head[self.length_bytes :][:length], start, length
            start += length

    def _require_known(self, read: Read, start: int, length: int) -> None:
        """A new parameter set holds for later keyframes too, and a decoder that begins at one would lack it."""
        require(length <= SETTINGS_BYTES and read(start, length).rstrip(b"\0") in self.extradata)


class H264Parser(_NalParser):
    SLICE, IDR, SEI, SPS, PPS = 1, 5, 6, 7, 8
    RECOVERY_POINT, USER_DATA = 6, 5
    _PROFILES_WITHOUT_CHROMA_FORMAT = (66, 77, 88)

    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        bits = Bits(extradata[4:])
        self.length_bytes = (bits.read(8) & 3) + 1
        for unit in self._listed(bits, bits.read(8) & 31):
            self._read_sequence(Bits(unit[1:]))
        self._pictures: dict[int, _Sequence | None] = {}
        for unit in self._listed(bits, bits.read(8)):
            fields = Bits(unit[1:])
            number = fields.unsigned()
            self._pictures[number] = self._sequences.get(fields.unsigned())

    def _read_sequence(self, bits: Bits) -> None:
        profile = bits.read(24) >> 16
        number = bits.unsigned()
        chroma_format, plane_bits = 1, 0
        if profile not in self._PROFILES_WITHOUT_CHROMA_FORMAT:
            chroma_format = bits.unsigned()
            plane_bits = 2 * bits.read() if chroma_format == 3 else 0
            bits.unsigned(), bits.unsigned(), bits.read()  # the bit depths, and the transform bypass
            if bits.read():
                self._skip_scaling_lists(bits, 12 if chroma_format == 3 else 8)
        frame_number_bits = bits.unsigned() + 4
        order_type = bits.unsigned()
        order_bits = bits.unsigned() + 4 if order_type == 0 else 0
        if order_type == 1:
            bits.read(), bits.signed(), bits.signed()
            for _ in range(bits.unsigned()):
                bits.signed()
        bits.unsigned(), bits.read()  # max_num_ref_frames, gaps_in_frame_num_value_allowed_flag
        width, height = 16 * (bits.unsigned() + 1), 16 * (bits.unsigned() + 1)
        has_fields = not bits.read()
        bits.read(1 + has_fields)  # mb_adaptive_frame_field_flag, direct_8x8_inference_flag
        rows = 1 + has_fields
        self.size = _cropped(bits, height * rows, width, chroma_format, rows)
        self._sequences[number] = _Sequence(plane_bits, order_bits, frame_number_bits, has_fields, order_type == 2)

    @staticmethod
    def _skip_scaling_lists(bits: Bits, count: int) -> None:
        for number in range(count):
            scale = 8 * bits.read()  # a list that is absent, or reaches 0, has no more entries
            for _ in range(16 if number < 6 else 64):
                if scale:
                    scale = (scale + bits.signed()) % 256

    def parse(self, read: Read, start: int, stop: int, *, whole: bool = True) -> Header:
        headers, fields, recovers = [], 0, False
        for head, offset, length in self._units(read, start, stop):
            kind = head[0] & 31
            if kind in (self.SPS, self.PPS):
                self._require_known(read, offset, length)
            elif kind == self.SEI:
                recovers |= self._read_messages(_unescaped(read(offset, min(length, SETTINGS_BYTES))))
            elif kind in (self.SLICE, self.IDR):
                bits = Bits(_unescaped(head[1:]))
                is_first = bits.unsigned() == 0  # first_mb_in_slice
                is_intra = bits.unsigned() % 5 == 2
                if is_first:
                    own, is_field = self._picture(bits, kind == self.IDR, is_reference=head[0] >> 5 != 0)
                    fields += 1 if is_field else 2
                    headers.append(own._replace(is_entry=True) if recovers and is_intra else own)
                if fields == 2 and not whole:
                    break
        require(fields == 2)
        return headers[0]

    def _picture(self, bits: Bits, is_idr: bool, *, is_reference: bool) -> tuple[Header, bool]:
        """The header, from a picture's first slice after its type, and whether the picture is only a field."""
        sequence = self._pictures.get(bits.unsigned())
        if sequence is None:
            raise Irregular
        bits.read(sequence.plane_bits)
        serial = bits.count(sequence.frame_number_bits)
        is_field = sequence.has_fields and bool(bits.read())
        bits.read(is_field)  # bottom_field_flag
        if is_idr:
            bits.unsigned()  # idr_pic_id
        order = bits.count(sequence.order_bits) if sequence.order_bits else None
        has_place = order is not None or sequence.is_in_order  # or else only its decoding shows where it belongs
        header = Header(
            is_entry=is_idr,
            is_restart=is_idr,
            is_disposable=not is_reference and not is_field and has_place,
            is_reordered=False if sequence.is_in_order else None,
            order=order,
            serial=serial,
            is_anchor=is_reference,
        )
        return header, is_field

    def _read_messages(self, unit: bytes) -> bool:
        """Whether the SEI messages say that pictures are exact from this one on. With intra refresh they are not."""
        recovers, at = False, 1
        while at + 2 < len(unit):
            kind, at = self._long_number(unit, at)
            length, at = self._long_number(unit, at)
            message, at = unit[at : at + length], at + length
            if kind == self.RECOVERY_POINT:
                recovers = Bits(message).read(2) == 0b11  # recovery_frame_cnt is 0, and exact_match_flag is set
            elif kind == self.USER_DATA and (build := re.match(rb"x264 - core (\d{1,4})", message[16:])):
                self.options["x264_build"] = build[1].decode()  # FFmpeg imitates the faults of old builds
        return recovers

    @staticmethod
    def _long_number(unit: bytes, at: int) -> tuple[int, int]:
        """A sum of bytes that ends with the first below 255, and the position after it."""
        rest = unit[at:].lstrip(b"\xff")
        require(rest)
        full = len(unit) - at - len(rest)
        return 255 * full + rest[0], at + full + 1


class _Picture(NamedTuple):
    """What an HEVC slice header's layout depends on, from its picture parameter set."""

    sequence: _Sequence | None
    has_output_flag: int
    extra_bits: int


class HevcParser(_NalParser):
    LEADING, RANDOM_ACCESS, IDR, CRA = range(6, 10), range(16, 24), (19, 20), 21
    VPS, SPS, PPS, END_OF_SEQUENCE, END_OF_STREAM = 32, 33, 34, 36, 37
    drops_orphans = True

    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        bits = Bits(extradata[21:])
        self.length_bytes = (bits.read(8) & 3) + 1
        self._pictures: dict[int, _Picture] = {}
        for _ in range(bits.read(8)):
            kind = bits.read(8) & 63
            for unit in self._listed(bits, bits.read(16)):
                fields = Bits(unit)
                _, layer, _ = fields.read(7), fields.read(6), fields.read(3)
                if kind == self.SPS and not layer:
                    self._read_sequence(fields)
                elif kind == self.PPS and not layer:
                    number, sequence = fields.unsigned(), self._sequences.get(fields.unsigned())
                    fields.read()  # dependent_slice_segments_enabled_flag
                    self._pictures[number] = _Picture(sequence, fields.read(), fields.read(3))

    def _read_sequence(self, bits: Bits) -> None:
        sub_layers = bits.read(8) >> 1 & 7
        bits.read(96)  # the profile, tier and level
        present = [(bits.read(), bits.read()) for _ in range(8 if sub_layers else 0)]
        bits.read(sum(88 * profile + 8 * level for profile, level in present[:sub_layers]))
        number, chroma_format = bits.unsigned(), bits.unsigned()
        plane_bits = 2 * bits.read() if chroma_format == 3 else 0
        width, height = bits.unsigned(), bits.unsigned()
        self.size = _cropped(bits, height, width, chroma_format)
        bits.unsigned(), bits.unsigned()  # the bit depths
        self._sequences[number] = _Sequence(plane_bits, order_bits=bits.unsigned() + 4)

    def parse(self, read: Read, start: int, stop: int, *, whole: bool = True) -> Header:
        headers = []
        for head, offset, length in self._units(read, start, stop):
            bits = Bits(_unescaped(head))
            kind, layer, is_base_rate = bits.read(7), bits.read(6), bits.read(3) == 1
            if layer:  # the decoder gives only the base layer
                continue
            # After the end of a sequence, the decoder drops leading pictures and those that it holds back.
            require(kind not in (self.END_OF_SEQUENCE, self.END_OF_STREAM))
            if kind in (self.VPS, self.SPS, self.PPS):
                self._require_known(read, offset, length)
            elif kind < self.VPS and bits.read():  # first_slice_segment_in_pic_flag
                headers.append(self._picture(bits, kind, is_base_rate))
                if not whole:
                    break
        require(len(headers) == 1)
        return headers[0]

    def _picture(self, bits: Bits, kind: int, is_base_rate: bool) -> Header:
        """The header, from a picture's first slice."""
        is_entry, is_idr = kind in self.RANDOM_ACCESS, kind in self.IDR
        if is_entry:
            require(is_idr or kind == self.CRA)  # the others mark a splice
            drops_earlier = bits.read()  # no_output_of_prior_pics_flag
            require(not (is_idr and drops_earlier))
        picture = self._pictures.get(bits.unsigned())
        if picture is None or picture.sequence is None:
            raise Irregular
        bits.read(picture.extra_bits), bits.unsigned()  # and slice_type
        require(not picture.has_output_flag or bits.read())
        bits.read(picture.sequence.plane_bits)
        order_bits = picture.sequence.order_bits
        is_reference = is_entry or kind % 2 == 1
        return Header(
            is_entry=is_entry,
            is_restart=is_idr,
            order=Count(0, order_bits) if is_idr else bits.count(order_bits),
            is_anchor=is_reference and is_base_rate and kind not in self.LEADING,
        )
