"""A case's output folder: the files of one run arrive together, and nothing else in it is touched.

They are written in a hidden folder beside it, `.<case>.partial`, which is renamed into place. When the case's folder
exists already it may hold other files, so the hidden folder becomes `.<case>.ready` and its files move over one by
one. A run that finds `.partial` starts the case again, and a run that finds `.ready` completes the move.
"""

import filecmp
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from datasets4d.extract.outputs import BENCHMARK_FILES, FILES

_LOCK = ".lock"  # in the hidden folder, so that it goes when the folder does


def files_to_write(out: Path, wanted: Collection[str], *, overwrite: bool) -> list[str]:
    """The files that a case still needs, once what a killed run left of it has been settled."""
    _complete_move(out)
    present = {name for name in FILES if (out / name).is_file()}
    if overwrite:  # extras from an earlier run are renewed too, or they might describe another world
        return [name for name in FILES if name in wanted or name in present]
    if not present.issuperset(BENCHMARK_FILES):
        return list(wanted)
    partial = _beside(out, "partial")
    if partial.is_dir():
        with suppress(OSError), _locked(partial):
            _discard(partial)
    return [name for name in wanted if name not in present]


@contextmanager
def staged(out: Path, *, overwrite: bool) -> Iterator[Path]:
    """A folder to write the files in. They reach `out` only if the block succeeds."""
    _complete_move(out)
    if out.exists() and not out.is_dir():
        raise NotADirectoryError(f"{out}: is not a folder")
    partial = _beside(out, "partial")
    partial.mkdir(parents=True, exist_ok=True)
    with _locked(partial):
        try:
            _empty(partial)
            yield partial
            if not out.exists():
                partial.rename(out.resolve())
                (out / _LOCK).unlink(missing_ok=True)
                return
            _check_replaceable(partial, out, overwrite)
            partial.rename(_beside(out, "ready"))
        except BaseException:
            _discard(partial)
            raise
        finally:
            _complete_move(out)


def _beside(out: Path, stage: str) -> Path:
    out = out.resolve()  # a linked folder may be on another file system, which no rename crosses
    return out.parent / f".{out.name}.{stage}"


def _check_replaceable(partial: Path, out: Path, overwrite: bool) -> None:
    for name in FILES:
        if not (partial / name).exists():
            continue
        if (out / name).is_dir():
            raise IsADirectoryError(f"{out / name}: is a folder")
        # The same world always gives the same bytes, so a file that differs came from somewhere else.
        if not overwrite and (out / name).exists() and not filecmp.cmp(partial / name, out / name, shallow=False):
            raise FileExistsError(f"{out / name}: exists and is not this world's; --overwrite replaces it")


def _complete_move(out: Path) -> None:
    ready = _beside(out, "ready")
    if not ready.is_dir():
        return
    out.mkdir(exist_ok=True)
    for name in FILES:
        with suppress(FileNotFoundError):
            (ready / name).replace(out / name)
    _discard(ready)


def _empty(folder: Path) -> None:
    for name in FILES:
        (folder / name).unlink(missing_ok=True)


def _discard(folder: Path) -> None:
    _empty(folder)
    with suppress(OSError):
        (folder / _LOCK).unlink(missing_ok=True)
        folder.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep a second run on the same case out. The system drops the lock of a killed one."""
    lock = FileLock(folder / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise BlockingIOError(f"{folder}: another run is extracting this case") from None
    except OSError, NotImplementedError:
        pass  # some network file systems have no locks, and ranks never share a case
    try:
        yield
    finally:
        lock.release()
