"""Filling a checkout: several files at once, with one progress bar. A faulty file costs only itself."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path

from tqdm import tqdm

from datasets4d.io.locks import sole_holder
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.threads import parallel_map
from datasets4d.sets.checkout import Checkout
from datasets4d.sets.checkout.delivery import Delivery, originals, plan

AT_ONCE = 8  # files. Each holds a few of `io.copying`'s pieces in memory
LOCK = ".datasets4d-download.lock"


class Download:
    """`survey` finds what is left to do, and `run` does it. `faults` and `kept` then say what was not done."""

    def __init__(self, checkout: Checkout, folder: Path, *, overwrite: bool) -> None:
        self._contents = {folder / path: content for path, content in checkout.contents.items()}
        self._folder, self._overwrite = folder, overwrite
        self._deliveries: list[Delivery] = []
        self.originals = [original for content in self._contents.values() for original in originals(content)]
        self.faults: list[str] = []
        self.kept: list[Path] = []  # the user's files that differ from the source's

    def _attempt[T](self, step: Callable[[], T]) -> T | None:
        try:
            return step()
        except DataError as error:
            self.faults.append(str(error))
            return None

    def survey(self) -> int:
        """Compare the files that are there already with the source's. Returns the bytes that are left to fetch."""
        for original in self.originals:  # one listing has the hashes of many files, so threads must not each ask
            original.listed_hash()

        def look_at(target: Path) -> Delivery | None:
            return self._attempt(lambda: plan(self._contents[target], target, overwrite=self._overwrite))

        self._deliveries = list(filter(None, parallel_map(look_at, list(self._contents), remote=True, most=AT_ONCE)))
        return sum(delivery.bytes_left for delivery in self._deliveries)

    def run(self) -> None:
        """Fetch what `survey` found to be missing."""
        stop = threading.Event()  # or an interrupt would wait for every large file that is under way

        def progress(count: int) -> None:
            bar.update(count)
            if stop.is_set():
                raise CancelledError

        def deliver(delivery: Delivery) -> None:
            try:
                self.kept.extend(self._attempt(lambda: delivery.run(progress)) or ())
            except CancelledError:
                pass
            except BaseException:
                stop.set()
                raise

        total = sum(delivery.bytes_left for delivery in self._deliveries)
        busy = OSError(f"{self._folder}: another download is writing there. Wait for it to end")
        with (
            sole_holder(self._folder / LOCK, busy),
            tqdm(desc="Downloading", total=total, unit="B", unit_scale=True, disable=None) as bar,
        ):
            try:
                parallel_map(deliver, self._deliveries, remote=True, most=AT_ONCE)
            finally:
                stop.set()
