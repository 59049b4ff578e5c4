"""A reference's Arrow type. It has a module of its own, since reading a source's files needs no pyarrow."""

import pyarrow as pa

from datasets4d.formats.reference import Reference

_TYPES = {
    **dict.fromkeys(("version", "size", "total", "crc"), pa.int64()),
    **dict.fromkeys(("shape", "grid", "frames", "offsets", "lengths", "codecs"), pa.list_(pa.int64())),
    "names": pa.list_(pa.string()),
    "data": pa.binary(),
}
STRUCT = pa.struct({name: _TYPES.get(name, pa.string()) for name in ("version", *Reference._fields)})
