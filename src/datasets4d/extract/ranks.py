"""Sharing cases among the processes of `torchrun`."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True)
class Rank:
    index: int
    count: int
    local: int  # its place on its own machine, which is its GPU

    @classmethod
    def from_environment(cls) -> Rank:
        if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
            return cls(0, 1, 0)
        values = [os.environ.get(name, "0") for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")]
        if not all(value.isdecimal() for value in values) or int(values[0]) >= int(values[1]):
            raise ValueError(f"RANK, WORLD_SIZE and LOCAL_RANK are {values}; expected integers with RANK < WORLD_SIZE")
        return cls(*map(int, values))

    def share(self, cases: list[str]) -> list[str]:
        """Divided before finished cases are dropped, so that ranks agree whenever each one starts."""
        return cases[self.index :: self.count]

    def wait_for_others(self) -> None:
        """`torchrun` kills every rank when one exits with an error, so none exits before all have finished."""
        if self.count == 1 or "TORCHELASTIC_RUN_ID" not in os.environ:
            return
        import torch.distributed

        # The launcher's key-value store is enough, and needs no process group. It is gone only if the run is over.
        with suppress(torch.distributed.DistError):
            store, _, _ = next(torch.distributed.rendezvous("env://", timeout=timedelta(days=7)))
            attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
            keys = [f"datasets4d/finished/{attempt}/{rank}" for rank in range(self.count)]
            store.set(keys[self.index], "")
            while not store.check(keys):
                time.sleep(0.2)  # unlike the store's own wait, this lets Ctrl-C through
