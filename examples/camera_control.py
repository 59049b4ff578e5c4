"""Train a small camera-controlled video model on DynPose and CamXTime: python examples/camera_control.py [SOURCE]"""

import argparse
from itertools import islice

import torch
from torch.utils.data import DataLoader, WeightedRandomSampler

import datasets4d
from datasets4d import geometry


def to_sample(clip: dict) -> dict:
    video = torch.from_numpy(clip["video"]).permute(3, 0, 1, 2) / 127.5 - 1  # (3, T, H, W)
    poses = geometry.relative_poses(torch.from_numpy(clip["c2w"]), normalize=True).float()
    rays = geometry.plucker(torch.from_numpy(clip["intrinsics"]).float(), poses, video.shape[2:])
    return {"video": video, "poses": poses, "rays": rays.permute(3, 0, 1, 2), "caption": clip["caption"] or ""}


def make_loader(source: str, n: int, size: tuple[int, int], workers: int) -> DataLoader:
    sets = [datasets4d.load_dataset(source, name, split="test", streaming=True) for name in ("dynpose", "camxtime")]
    train = datasets4d.split(datasets4d.views(sets), test_size=0.1)["train"]
    columns, options = ["video", "c2w", "intrinsics", "caption"], {"sample": "random", "seed": 0, "fit": "cover"}
    clips = datasets4d.Clips(train, 4 * n + 1, columns=columns, size=size, transform=to_sample, **options)
    which = clips.table["dataset"]
    weights = which.map({0: 0.7, 1: 0.3}) / which.map(which.value_counts())
    sampler = WeightedRandomSampler(weights.tolist(), len(clips))
    return DataLoader(clips, 2, sampler=sampler, num_workers=workers, collate_fn=datasets4d.collate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="HugMinjun/geo4d_evals")
    parser.add_argument("-n", type=int, default=12, help="a clip has 4n + 1 frames")
    parser.add_argument("--size", type=int, nargs=2, default=(120, 208))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, help="in each of two epochs (default: all)")
    args = parser.parse_args()

    loader = make_loader(args.source, args.n, args.size, args.workers)
    model = torch.nn.Conv3d(3 + 6, 3, 3, padding=1)  # from the first frame and the rays
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in range(2):
        loader.dataset.set_epoch(epoch)
        for batch in islice(loader, args.steps):
            first = batch["video"][:, :, :1].expand_as(batch["video"])
            loss = (model(torch.cat([first, batch["rays"]], 1)) - batch["video"]).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"loss {loss.item():.4f} {batch['caption'][0]!r:.40}")


if __name__ == "__main__":
    main()
