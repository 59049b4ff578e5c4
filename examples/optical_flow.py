"""Train a small optical flow model on `real`: python examples/optical_flow.py [SOURCE]"""

import argparse
from itertools import islice

import torch
from torch.utils.data import DataLoader

import datasets4d

MAX_FLOW = 400  # pixels; as in RAFT's training, larger vectors are left out


def make_loader(source: str, size: tuple[int, int], workers: int) -> DataLoader:
    cases = datasets4d.load_dataset(source, "real", split="test", streaming=True)
    cases = cases.filter(lambda row: row["video"] is not None and row["flow"] is not None and not row["transparent"])
    augment = datasets4d.RandomCrop(size, scale=(0.8, 1.5), flip=True)
    columns, larger = ["video", "flow", "flow_valid"], (size[0] * 5 // 4, size[1] * 5 // 4)
    clips = datasets4d.Clips(
        cases, 2, hop=1, columns=columns, size=larger, fit="cover", transform=augment, seed=0, cache=True
    )
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    return DataLoader(clips, 4, shuffle=True, collate_fn=datasets4d.collate, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="4DCodeBench/Dataset-Model-Estimation")
    parser.add_argument("--size", type=int, nargs=2, default=(368, 496))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, help="in each of two epochs (default: all)")
    args = parser.parse_args()

    loader = make_loader(args.source, args.size, args.workers)
    model = torch.nn.Sequential(torch.nn.Conv2d(6, 16, 5, padding=2), torch.nn.ReLU(), torch.nn.Conv2d(16, 2, 1))
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in range(2):
        loader.dataset.set_epoch(epoch)
        for batch in islice(loader, args.steps):
            frames = batch["video"].permute(0, 1, 4, 2, 3).flatten(1, 2) / 255  # (B, 6, H, W)
            flow = batch["flow"][:, 0]
            usable = batch["flow_valid"][:, 0] & (flow.abs() < MAX_FLOW).all(dim=-1)
            loss = (model(frames).permute(0, 2, 3, 1)[usable] - flow[usable]).norm(dim=-1).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
