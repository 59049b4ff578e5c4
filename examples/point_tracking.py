"""Train a small point tracker on cases of unequal length: python examples/point_tracking.py [SOURCE]"""

import argparse
from functools import partial
from itertools import islice

import torch
from torch.utils.data import DataLoader

import datasets4d


def augment(clip: dict, size: tuple[int, int]) -> dict:
    cropped = datasets4d.RandomCrop(size, scale=(1, 1.5), flip=True)(clip)
    return datasets4d.sample_tracks(cropped, 128, "first", dynamic=0.5)


def make_loader(source: str, length: int, size: tuple[int, int], workers: int) -> DataLoader:
    cases = datasets4d.load_dataset(source, "real", split="test", streaming=True)
    cases = cases.filter(lambda row: row["video"] is not None and row["tracks"] is not None)
    columns, transform = ["video", "tracks", "tracks_visible", "track_on_mask"], partial(augment, size=size)
    sampling = {"sample": "random", "step": (1, 3), "short": "pad", "seed": 0}
    clips = datasets4d.Clips(cases, length, columns=columns, size=size, fit="cover", transform=transform, **sampling)
    return DataLoader(clips, 2, shuffle=True, num_workers=workers, collate_fn=datasets4d.collate)


def predict(model: torch.nn.Module, video: torch.Tensor, queries: torch.Tensor) -> torch.Tensor:
    """(B, N, T, 2): each query, moved by the offset that the model gives at its place in each frame."""
    offsets = model(video.permute(0, 4, 1, 2, 3) / 255)  # (B, 2, T, H, W)
    x, y = queries[..., 1].long(), queries[..., 2].long()
    return queries[:, :, None, 1:] + offsets[torch.arange(len(video))[:, None], :, :, y, x].transpose(2, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="4DCodeBench/Dataset-Model-Estimation")
    parser.add_argument("--length", type=int, default=24)
    parser.add_argument("--size", type=int, nargs=2, default=(256, 384))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, help="in each of two epochs (default: all)")
    args = parser.parse_args()

    loader = make_loader(args.source, args.length, args.size, args.workers)
    model = torch.nn.Conv3d(3, 2, 3, padding=1)
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in range(2):
        loader.dataset.set_epoch(epoch)
        for batch in islice(loader, args.steps):
            error = predict(model, batch["video"], batch["queries"]) - batch["tracks"]
            loss = (error.abs().sum(-1) * batch["tracks_valid"]).sum() / batch["tracks_valid"].sum().clamp(min=1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
