"""What archivers and file managers do to a tree of files."""

import zipfile

APPLE_DOUBLE = b"\0\5\x16\7" + bytes(170)


def to_upper_case(root, pattern="**/*"):
    for path in sorted(root.glob(pattern), reverse=True):
        path.rename(path.with_name(path.name.upper()))


def add_junk(root):
    for path in list(root.rglob("*")):
        (path.parent / "__MACOSX").mkdir(exist_ok=True)
        for name in (f"._{path.name}", f"__MACOSX/._{path.name}", ".DS_Store", "Thumbs.db"):
            (path.parent / name).write_bytes(APPLE_DOUBLE)


def rezip(path, rename=str):
    """The same members under other names, beside junk, a folder's entry and a text file."""
    with zipfile.ZipFile(path) as archive:
        members = {rename(name): archive.read(name) for name in archive.namelist()}
    junk = [*(f"__MACOSX/._{name}" for name in members), "._a.npy", ".DS_Store", "Thumbs.db", "README.txt"]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.mkdir("folder")
        for name, data in (dict.fromkeys(junk, APPLE_DOUBLE) | members).items():
            archive.writestr(name, data)
