"""Train and evaluate a tiny flow predictor on many ranks, with PyTorch's own samplers.

torchrun --standalone --nproc-per-node 3 examples/distributed.py SOURCE
"""

import argparse
import json
from typing import Any

import torch
import torch.distributed as dist
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DataLoader, DistributedSampler

import datasets4d


def loss_of(model: torch.nn.Module, batch: dict[str, Any]) -> torch.Tensor:
    """How well the flow is rebuilt from a blurred copy of itself."""
    flow = batch["flow"].flatten(0, 1).permute(0, 3, 1, 2).float().nan_to_num(0, 0, 0)
    return (model(torch.nn.functional.avg_pool2d(flow, 5, 1, 2)) - flow).abs().mean()


def main(source: str, length: int) -> None:
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    rows = datasets4d.load_dataset(source, "real", split="test", streaming=True, columns=["flow"])
    clips = datasets4d.Clips(rows, length, hop=length - 1, size=(64, 64))
    options = {"batch_size": 2, "num_workers": 2, "collate_fn": datasets4d.collate}

    # Training: DistributedSampler repeats a few clips so that every rank takes the same number of steps.
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Conv2d(2, 2, 3, padding=1))
    optimizer, sampler, steps = torch.optim.Adam(model.parameters()), DistributedSampler(clips), 0
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for batch in DataLoader(clips, sampler=sampler, **options):
            optimizer.zero_grad()
            loss_of(model, batch).backward()
            optimizer.step()
            steps += 1

    # Evaluation: a strided range gives each clip to exactly one rank, and split_dataset_by_node each case.
    seen, loss = [], 0.0
    with torch.no_grad():
        for batch in DataLoader(clips, sampler=range(rank, len(clips), world), **options):
            loss += loss_of(model.module, batch).item() * len(batch["case"]) / len(clips)
            seen += zip(batch["case"], batch["start"])
    own_rows = DataLoader(split_dataset_by_node(rows, rank, world), batch_size=None, num_workers=2)
    results = [None] * world
    dist.all_gather_object(results, ([steps], loss, seen, [row["case"] for row in own_rows]))
    if rank == 0:
        names = ("steps", "loss", "clips", "cases")
        print(json.dumps({name: sum(parts[1:], parts[0]) for name, parts in zip(names, zip(*results))}))
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--length", type=int, default=4)
    main(**vars(parser.parse_args()))
