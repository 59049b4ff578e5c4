"""The layout of an HDF5 file that was written with h5py's defaults, read straight from its headers.

This takes a tenth of h5py's time and holds no global lock. It knows only version 0 of the superblock and the
structures that go with it, as the HDF5 file format specification gives them. For anything else, damage included,
it declines, and h5py decides.
"""

import math
import struct
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from datasets4d.formats.hdf5_layout import CODECS, DECODED_FILTERS, applied_codecs
from datasets4d.formats.layout import Layout, StoredArray, is_small, plain
from datasets4d.formats.reference import dtype_name
from datasets4d.io.stream import FileStream
from datasets4d.runtime import limits

# The signature, versions 0, and addresses and lengths of 8 bytes.
_SUPERBLOCK_START = b"\x89HDF\r\n\x1a\n\0\0\0\0\0\x08\x08"
_SUPERBLOCK = struct.Struct("<24xQ8xQ16xQ")  # the base address, the end of the file, and the root's object header
_NODE = struct.Struct("<4sBBH16x")  # signature, type, level, children
_SYMBOL = struct.Struct("<QQI20x")  # name, object header, cache type
_MESSAGE = struct.Struct("<HHB3x")  # type, size, flags

_DATASPACE, _DATATYPE, _LAYOUT, _FILTERS, _CONTINUATION, _SYMBOL_TABLE = 0x1, 0x3, 0x8, 0xB, 0x10, 0x11
_IGNORED = {0x0, 0x4, 0x5, 0xC, 0x12}  # padding, fill values, attributes, the time of the last change
_SHARED = 2  # a message's flag
_CONTIGUOUS, _CHUNKED = 1, 2
_MOST_HEADER_BYTES = 1 << 16

_TEXT = h5py.string_dtype()
_DTYPES = {  # by the message that h5py writes for each
    h5py.h5t.py_create(dtype, logical=True).encode()[2:].rstrip(b"\0"): np.dtype(dtype)
    for dtype in ("?", "u1", "i4", "i8", "f2", "f4", "f8")
}
_TEXT_MESSAGE = b"\x19\x01\x01\0\x10\0\0\0"  # how the message of a UTF-8 string of any length starts


class _Unusual(Exception):
    """The file is not in the form that this module knows."""


def _require(usual: object) -> None:
    if not usual:
        raise _Unusual


def read_usual_layout(stream: FileStream, *, chunks: bool = True) -> Layout | None:
    """What `hdf5_layout.read_layout` gives, or None if the file is not in the usual form.

    Without `chunks`, an array has only its shape and dtype.
    """
    try:
        return _read_layout(stream, chunks)
    except _Unusual, struct.error, IndexError, KeyError, UnicodeDecodeError:
        return None


def _read_layout(stream: FileStream, chunks: bool) -> Layout:
    superblock = stream.read_at(0, _SUPERBLOCK.size)
    base, end, root = _SUPERBLOCK.unpack(superblock)
    _require(superblock.startswith(_SUPERBLOCK_START) and base == 0 and end <= stream.file.size)
    tree, heap = struct.unpack_from("<QQ", _messages(stream, root)[_SYMBOL_TABLE])
    headers = dict(_members(stream, tree, heap))
    stream.fetch((address, address + 512) for address in headers.values())
    layout = Layout()
    for key, address in headers.items():
        messages = _messages(stream, address)
        shape, dtype = _shape(messages[_DATASPACE]), _dtype(messages[_DATATYPE])
        if len(shape) >= 3:
            layout.arrays[key] = _frames(stream, messages, shape, dtype, chunks)
        elif is_small(shape, dtype):
            layout.values[key] = _value(stream, messages[_LAYOUT], shape, dtype)
    return layout


def _members(stream: FileStream, tree: int, heap: int) -> Iterator[tuple[str, int]]:
    """The name and the object header of each member of the root group."""
    signature, size, start = struct.unpack("<4s4xQ8xQ", stream.read_at(heap, 32))
    _require(signature == b"HEAP" and size <= _MOST_HEADER_BYTES)
    names = stream.read_at(start, size)
    signature, node_type, level, count = _NODE.unpack(stream.read_at(tree, _NODE.size))
    _require((signature, node_type, level) == (b"TREE", 0, 0) and count <= 32)
    for (node,) in struct.iter_unpack("<8xQ", stream.read_at(tree + _NODE.size, 16 * count)):
        signature, symbols = struct.unpack("<4s2xH", stream.read_at(node, 8))
        _require(signature == b"SNOD" and symbols <= 8)
        for name, header, cache_type in _SYMBOL.iter_unpack(stream.read_at(node + 8, _SYMBOL.size * symbols)):
            _require(cache_type == 0)  # or it is a group or a link
            yield names[name:].partition(b"\0")[0].decode(), header


def _messages(stream: FileStream, address: int) -> dict[int, bytes]:
    """An object's messages, by type."""
    version, count, size = struct.unpack("<BxH4xI4x", stream.read_at(address, 16))
    _require(version == 1 and count <= 64)
    blocks, messages = [(address + 16, size)], {}
    while blocks:
        start, size = blocks.pop()
        _require(0 < size <= _MOST_HEADER_BYTES)
        block, position = stream.read_at(start, size), 0
        while position < size:
            message_type, length, flags = _MESSAGE.unpack_from(block, position)
            position += _MESSAGE.size + length
            count -= 1
            _require(count >= 0 and not flags & _SHARED)
            if message_type == _CONTINUATION:
                blocks.append(struct.unpack_from("<QQ", block, position - length))
            elif message_type not in _IGNORED:
                _require(message_type in (_DATASPACE, _DATATYPE, _LAYOUT, _FILTERS, _SYMBOL_TABLE))
                messages[message_type] = block[position - length : position]
    return messages


def _shape(message: bytes) -> tuple[int, ...]:
    _require(message[0] == 1)
    return struct.unpack_from(f"<{message[1]}Q", message, 8)


def _dtype(message: bytes) -> np.dtype:
    return _TEXT if message.startswith(_TEXT_MESSAGE) else _DTYPES[message.rstrip(b"\0")]


def _value(stream: FileStream, layout: bytes, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    version, layout_class, start, size = struct.unpack_from("<BBQQ", layout)
    item_bytes = 16 if dtype is _TEXT else dtype.itemsize
    _require((version, layout_class) == (3, _CONTIGUOUS) and size == math.prod(shape) * item_bytes)
    data = stream.read_at(start, size)
    _require(len(data) == size)
    if dtype is not _TEXT:
        return plain(np.frombuffer(data, dtype).reshape(shape))
    _require(shape == ())
    return plain(_text(stream, *struct.unpack("<IQI", data)))


def _text(stream: FileStream, length: int, collection: int, index: int) -> bytes:
    """A string from the global heap."""
    signature, size = struct.unpack("<4s4xQ", stream.read_at(collection, 16))
    _require(signature == b"GCOL" and size <= _MOST_HEADER_BYTES)
    objects, position = stream.read_at(collection, size), 16
    while True:
        number, size = struct.unpack_from("<H6xQ", objects, position)
        _require(number != 0 and size <= len(objects))
        position += 16
        if number == index:
            _require(size == length)
            return objects[position : position + length]
        position += -(-size // 8) * 8


def _frames(
    stream: FileStream, messages: dict[int, bytes], shape: tuple[int, ...], dtype: np.dtype, locate: bool
) -> StoredArray:
    """A dataset with one chunk for each frame."""
    version, layout_class, rank, tree = struct.unpack_from("<BBBQ", messages[_LAYOUT])
    chunk = struct.unpack_from(f"<{rank}I", messages[_LAYOUT], 11)
    _require((version, layout_class) == (3, _CHUNKED) and chunk == (1, *shape[1:], dtype.itemsize))
    _require(dtype is not _TEXT and math.prod(shape) > 0)
    filters = _filters(messages[_FILTERS]) if _FILTERS in messages else []
    _require(filters in DECODED_FILTERS)
    limits.check_frames(stream.file.name, shape, dtype)
    if not locate:
        return StoredArray(list(shape), dtype_name(dtype))
    chunks = _chunks(stream, tree, rank, shape[0])
    _require(np.array_equal(chunks["corner"][:, 0], np.arange(shape[0])) and not chunks["corner"][:, 1:].any())
    codecs = applied_codecs(filters, chunks["mask"].tolist())
    return StoredArray(list(shape), dtype_name(dtype), chunks["address"].tolist(), chunks["size"].tolist(), codecs)


def _filters(message: bytes) -> list[int]:
    _require(message[0] == 1)
    filters, position = [], 8
    for _ in range(message[1]):
        number, name_length, values = struct.unpack_from("<HH2xH", message, position)
        filters.append(CODECS[number])
        position += 8 + name_length + 4 * (values + values % 2)
    return filters


def _chunks(stream: FileStream, root: int, rank: int, frames: int) -> np.ndarray:
    """The entries of the leaves of a chunk B-tree, in order. Each level's nodes are fetched side by side."""
    entry = np.dtype([("size", "<u4"), ("mask", "<u4"), ("corner", "<u8", (rank,)), ("address", "<u8")])
    nodes, level = [root], None
    while True:
        stream.fetch((node, node + _NODE.size + 64 * entry.itemsize) for node in nodes)
        parts = []
        for node in nodes:
            signature, node_type, own_level, count = _NODE.unpack(stream.read_at(node, _NODE.size))
            _require((signature, node_type) == (b"TREE", 1) and 0 < count <= 64 and level in (None, own_level))
            parts.append(stream.read_at(node + _NODE.size, count * entry.itemsize))
            _require(len(parts[-1]) == count * entry.itemsize)
        entries = np.frombuffer(b"".join(parts), entry)
        _require(len(entries) <= frames)
        if own_level == 0:
            return entries
        nodes, level = entries["address"].tolist(), own_level - 1
