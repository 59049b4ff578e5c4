"""Every interface beside its peer. Each function yields the contests of one group."""

import json
import os
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import datasets
import h5py
import numpy as np
from huggingface_hub import HfFileSystem
from torch.utils.data import DataLoader

from benchmarks import peers
from benchmarks.data import Data
from benchmarks.harness import Contest, Server, command
from datasets4d import Clips, array, collate, features, load_dataset, load_from_disk, report

Timed = Callable[[], object]
FULL = ["video", "flow", "disparity", "tracks"]


def drain(items: Iterable[object]) -> None:
    deque(items, 0)


def stream(source: Any, config: str = "real", **options: Any) -> Any:
    return load_dataset(source, config, split="test", streaming=True, **options)


def stock(package: Any, config: str = "real", **options: Any) -> Any:
    return datasets.load_dataset(str(package), config, split="test", streaming=True, **options)


def built(source: Any, *options: str) -> Path:
    out = Path(tempfile.mkdtemp())
    command("-m", "datasets4d", "build", out, source, *options)()
    return out


def _windows(arrays: list[Any], step: int) -> Timed:
    return lambda: drain(array[at : at + step] for array in arrays for at in range(0, len(array), step))


def _hdf5(work: str, root: Path, config: str, file: str, keys: dict[str, str], step: int, **options: Any) -> Contest:
    def ours() -> Timed:
        return _windows([row[name] for row in stream(root, config) for name in keys], step)

    def peer() -> Timed:
        return _windows(
            [h5py.File(path)[key] for path in root.glob(f"{config}/*/{file}") for key in keys.values()], step
        )

    return Contest(work, ours, "h5py", peer, **options)


def arrays(data: Data, _: Server) -> Iterator[Contest]:
    flow, root = {"flow": "flow", "flow_valid": "valid"}, data.typical()
    for cores, target in ((1, "8x"), (2, "14x")):
        yield _hdf5(
            f"flow + valid, 720p, 8 frames a read, {cores} core{'s' * (cores - 1)}",
            root,
            "real",
            "flow.h5",
            flow,
            8,
            cores=cores,
            target=target,
        )
        yield _hdf5(
            f"the same, whole cases, {cores} core{'s' * (cores - 1)}",
            root,
            "real",
            "flow.h5",
            flow,
            999,
            cores=cores,
            target=target,
        )
    yield _hdf5("the same, a frame a read", root, "real", "flow.h5", flow, 1)
    for name, shape in (
        ("240p", (240, 320, 33)),
        ("portrait", (1280, 720, 17)),
        ("1080p", (1080, 1920, 17)),
        ("4K", (2160, 3840, 9)),
    ):
        yield _hdf5(f"flow + valid, {name}, 8 frames a read", data.real(*shape), "real", "flow.h5", flow, 8)
    yield _hdf5("disparity", root, "real", "depth.h5", {"disparity": "disparity"}, 8, target="2x")
    yield _hdf5("ground-truth depth", data.synthetic(), "synthetic", "depth.h5", {"depth": "depth"}, 8, target="2x")
    long = data.long()
    yield Contest(
        "iterating 300 frames of 1080p flow",
        lambda: lambda: drain(next(iter(stream(long, columns="flow")))["flow"]),
        "h5py",
        lambda: lambda: drain(h5py.File(long / "real/long/flow.h5")["flow"]),
        rounds=1,
    )

    def whole(
        work: str, source: Path, config: str, column: str, peer_name: str, pattern: str, read: Any, target: str = "1x"
    ) -> Contest:
        def ours() -> Timed:
            return partial(drain, map(np.asarray, [row[column] for row in stream(source, config)]))

        return Contest(
            work, ours, peer_name, lambda: partial(drain, map(read, sorted(source.glob(pattern)))), target, rounds=5
        )

    for column, pattern, key in (
        ("tracks", "real/*/tracks.npz", "tracks"),
        ("points", "real/*/moge.npz", "points"),
        ("dinov3", "real/*/semantic_dinov3.npz", "embeddings"),
        ("dynamic_mask", "annotations/*/*", "mask"),
    ):
        yield whole(column, root, "real", column, "np.load", pattern, lambda path, key=key: np.load(path)[key])
    yield whole("720p video, whole", root, "real", "video", "PyAV, threaded", "videos/*", peers.video, "")
    yield whole(
        "EXR depth",
        data.geo4d("dynpose", 3, 1, 81),
        "dynpose",
        "depth",
        "OpenEXR",
        "*/source/*/extras/*.zip",
        peers.exr,
    )
    masks = data.geo4d("vista4d", 6, 1, 49)
    yield whole(
        "PNG masks",
        masks,
        "vista4d",
        "dynamic_mask",
        "Pillow",
        "*/source/*/dynamic",
        lambda folder: peers.pngs(sorted(folder.iterdir())) > 0,
    )


def clips(data: Data, _: Server) -> Iterator[Contest]:
    root = data.typical()

    def loading(dataset: Any, **options: Any) -> Timed:
        return lambda: drain(
            batch["flow"][:, 0, 0, 0].sum() for batch in DataLoader(dataset, 4, True, num_workers=2, **options)
        )

    for name, source, hop, target in (("720p", root, 1, "5x"), ("240p", data.real(240, 320, 33), 1, "")):
        yield Contest(
            f"shuffled {name} flow clips, two workers",
            lambda source=source, hop=hop: loading(
                Clips(stream(source), 8, hop=hop, columns=["flow", "flow_valid"]), collate_fn=collate
            ),
            "h5py Dataset",
            lambda source=source, hop=hop: loading(peers.FlowClips(source, 8, hop)),
            target,
            rounds=1 if target else 3,
        )

    def shuffled(dataset: Any) -> Timed:
        return lambda: drain(dataset[at] for at in np.random.default_rng(0).permutation(len(dataset)))

    def peer(source: Path, size: Any) -> Any:
        dataset = peers.FullClips(source, 8, 8)
        dataset.size = size
        return dataset

    for name, source, size, run, target in (
        ("720p to 256x256", root, (256, 256), shuffled, "2x"),
        ("the same, two workers", root, (256, 256), loading, "2x"),
        ("1080p to 256x256", data.real(1080, 1920, 17), (256, 256), shuffled, "2x"),
        ("720p, not resized", root, None, shuffled, ""),
    ):
        options = {"collate_fn": collate} if run is loading else {}
        yield Contest(
            f"clips of video, flow, depth, tracks: {name}",
            lambda source=source, size=size, run=run, options=options: run(
                Clips(stream(source), 8, columns=FULL, size=size), **options
            ),
            "h5py, np.load, PyAV, torch",
            lambda source=source, size=size, run=run: run(peer(source, size)),
            target,
            rounds=1,
        )


def geo4d(data: Data, server: Server) -> Iterator[Contest]:
    def sources(root: Path) -> list[Path]:
        (manifest,) = root.glob("*/manifest.json")
        return [manifest.parent / case["source_path"] for case in json.loads(manifest.read_text())["cases"]]

    def each_source_once(root: Path) -> None:
        decode = lru_cache(1)(peers.video)
        drain(decode(path / "video.mp4") for path in sources(root))

    def cached(root: Path, config: str) -> Timed:
        clips = Clips(stream(root, config), columns="video", cache=Path(tempfile.gettempdir(), "frames"))
        clips.fill()
        return partial(drain, clips)

    for config, each, frames in (("dynpose", 12, 159), ("vista4d", 2, 49)):
        root = data.geo4d(config, 3, each, frames)
        for how, ours, target in (
            ("", lambda root=root, config=config: lambda: drain(row["video"][:] for row in stream(root, config)), ""),
            (", from the cache", partial(cached, root, config), "2x"),
        ):
            yield Contest(
                f"every case's video, {each} cases a source{how}",
                ours,
                "PyAV, threaded, each source once",
                lambda root=root: partial(each_source_once, root),
                target,
            )
    png = data.geo4d("spatialvid", 3, 1, 81)
    files = sorted(png.glob("*/source/*/rgb/*"))
    yield Contest(
        "PNG clips",
        lambda: partial(drain, Clips(stream(png, "spatialvid"), 9, columns="video")),
        "Pillow",
        lambda: lambda: drain(peers.pngs(files[at : at + 9]) for at in range(0, len(files), 9)),
        "2x",
    )

    def remote_pngs() -> Timed:
        repo, system = server.publish(png), HfFileSystem()
        return lambda: peers.pngs([system.open(f"datasets/{repo}/{path.relative_to(png)}") for path in files[:81]])

    yield Contest(
        "81 PNG frames from the Hub",
        lambda: partial(np.asarray, next(iter(stream(server.publish(png), "spatialvid")))["video"]),
        "Pillow over HfFileSystem",
        remote_pngs,
        rounds=1,
    )
    small = data.geo4d("vista4d", 500, 1, 9)
    for count in (100, 500):
        yield Contest(
            f"visiting {count} videos",
            lambda count=count: (
                lambda: drain(row["video"][:] for row in stream(small, "vista4d", columns="video").take(count))
            ),
            "PyAV, threaded",
            lambda count=count: lambda: drain(peers.video(path / "video.mp4") for path in sources(small)[:count]),
            rounds=1,
        )


def listing(data: Data, server: Server) -> Iterator[Contest]:
    for count in (3, 1000):
        root = data.many(count)
        yield Contest(
            f"listing {count:,} real cases",
            lambda root=root: lambda: drain(stream(root)),
            "h5py, zipfile",
            lambda root=root: partial(peers.shapes, root),
            "1x",
            rounds=5,
        )
    dynpose, tenfold = data.geo4d("dynpose", 377, 12, 159), data.geo4d("dynpose", 3770, 12, 159)
    package = built(dynpose, "--local")
    for work, ours, target in (
        ("listing 4,524 DynPose cases", lambda: stream(dynpose, "dynpose"), "3 s"),
        ("the same, not streamed", lambda: load_dataset(dynpose, "dynpose", split="test"), ""),
        ("the same, from a hub package", lambda: stream(package, "dynpose"), ""),
        (
            "the same, stock with `features`",
            lambda: stock(package, "dynpose", features=features("dynpose", root=dynpose)),
            "",
        ),
        ("the same, from the Hub", lambda: stream(server.publish(dynpose), "dynpose"), ""),
    ):
        yield Contest(
            work,
            lambda ours=ours: lambda: drain(ours()),
            "stock `datasets` on the package",
            lambda: lambda: drain(stock(package, "dynpose")),
            target,
            rounds=1,
        )
    for work, use in (("`Clips`", partial(Clips, length=8)), ("`report`", partial(report, {}))):
        yield Contest(
            f"{work} of the 4,524 streamed cases",
            lambda use=use: lambda: use(stream(dynpose, "dynpose")),
            "one listing of ours",
            lambda: lambda: drain(stream(dynpose, "dynpose")),
            "about 1x",
        )
    yield Contest("listing 45,240 DynPose cases", lambda: lambda: drain(stream(tenfold, "dynpose")), rounds=1)


def hub(data: Data, server: Server) -> Iterator[Contest]:
    root = data.typical()
    case = min(root.glob("real/*")).name

    def remote_h5(repo: str, name: str = case, **options: Any) -> Any:
        return h5py.File(HfFileSystem().open(f"datasets/{repo}/real/{name}/flow.h5", **options))["flow"]

    def fresh(run: Callable[[str], object], source: Path = root) -> Callable[[], Timed]:
        return lambda: partial(run, server.publish(source))

    yield Contest(
        "one case's flow from the Hub, in order",
        fresh(lambda repo: drain(next(iter(stream(repo, columns="flow")))["flow"])),
        "h5py over HfFileSystem",
        fresh(lambda repo: drain(remote_h5(repo))),
        "5x",
        rounds=1,
    )

    def one_frame() -> Timed:
        flow = next(iter(stream(server.publish(built(server.publish(root))))))["flow"]
        print(f"(frame 77 is stored in {flow.reference.lengths[77]:,} bytes)", file=sys.stderr)
        return lambda: flow[77]

    yield Contest(
        "one frame of an unopened case, package open",
        one_frame,
        "h5py over HfFileSystem, 64 kB blocks",
        fresh(lambda repo: remote_h5(repo, block_size=1 << 16)[77]),
        "3x",
        rounds=1,
    )

    def ours_clips(repo: str) -> None:
        clips = Clips(stream(repo), 8, columns=["flow", "flow_valid"])
        drain(DataLoader(clips, 4, True, num_workers=2, collate_fn=collate))

    def peer_clips(repo: str) -> None:
        drain(DataLoader(peers.HubFlowClips(repo, 8, 8), 4, True, num_workers=2))

    yield Contest(
        "load, then shuffled flow clips, two workers",
        fresh(ours_clips),
        "h5py Dataset over HfFileSystem",
        fresh(peer_clips),
        rounds=1,
    )
    yield Contest(
        "listing 10 real cases from the Hub", fresh(lambda repo: drain(stream(repo)), data.many(10)), target="1.5 s"
    )
    hundred = data.many(100)
    yield Contest(
        "listing 100 real cases from the Hub", fresh(lambda repo: drain(stream(repo)), hundred), target="15 s", rounds=0
    )
    yield Contest(
        "the same, then all their flow",
        fresh(lambda repo: drain(drain(row["flow"]) for row in list(stream(repo))), hundred),
        target="3,000 resolves",
        rounds=0,
    )


def predictions(data: Data, _: Server) -> Iterator[Contest]:
    def predict(row: dict[str, Any]) -> np.ndarray:
        return np.full((row["num_frames"], row["height"], row["width"]), 2, np.float32)

    def ours(root: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            cases = load_dataset(root, "real", split="test")
            cases.map(lambda row: {"predicted": array(predict(row), "depth")}).save_to_disk(folder)
            drain(frame.sum() for row in load_from_disk(folder) for frame in row["predicted"])

    def peer(root: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for row in load_dataset(root, "real", split="test"):
                np.save(f"{folder}/{row['case']}.npy", predict(row))
            drain(frame.sum() for path in Path(folder).iterdir() for frame in np.load(path, mmap_mode="r"))

    def after_cleaning(run: Callable[[Path], None], root: Path) -> Timed:
        for folder in Path(tempfile.gettempdir()).glob("datasets4d-*"):  # as when a program ends
            shutil.rmtree(folder)
        return partial(run, root)

    for count in (3, 10):
        yield Contest(
            f"map, save and read back the 720p depth of {count} cases",
            lambda count=count: after_cleaning(ours, data.many(count)),
            "np.save, np.load with mmap",
            lambda count=count: after_cleaning(peer, data.many(count)),
            "the memory of two cases",
        )


def commands(data: Data, server: Server) -> Iterator[Contest]:
    root, hundred, out = data.typical(), data.many(100), Path(tempfile.mkdtemp())
    case, package = min(root.glob("real/*")), built(root, "--local")
    first = "next(iter({}.load_dataset({!r}, 'real', split='test', streaming=True{})))"
    leave = "; import os; os._exit(0)"  # the clock stops at the first row or frame, not after Python has cleaned up
    baseline = command("-c", f"import datasets; {first.format('datasets', str(package), '')}{leave}")
    routes = {
        "folder": f"import datasets4d; {first.format('datasets4d', str(root), '')}",
        "package": f"import datasets4d; {first.format('datasets4d', str(package), '')}",
        "stock with `features`": "import datasets, datasets4d; "
        + first.format("datasets", str(package), f", features=datasets4d.features('real', root={str(root)!r})"),
    }
    if old := os.environ.get("DATASETS36"):
        routes["loading script"] = f"import sys; sys.path.insert(0, {old!r}); import datasets; " + first.format(
            "datasets", "4dcodebench_estimates.py", f", trust_remote_code=True, data_dir={str(root)!r}"
        )
    for route, script in routes.items():
        yield Contest(
            f"import to first flow frame: {route}",
            lambda script=script: command("-c", f"{script}['flow'][0]{leave}"),
            "stock `datasets`, first row",
            lambda: baseline,
            "+0.7 s",
            rounds=5,
        )
    ours, peer = partial(command, "-m", "datasets4d"), partial(command, "-m", "benchmarks.peers")
    yield Contest("`--help`", lambda: ours("--help"), "an empty Python", lambda: command("-c", ""))
    yield Contest("`demo`", lambda: ours("demo"), rounds=1)
    yield Contest("`info`, 100 cases", lambda: ours("info", hundred), "h5py script", lambda: peer("shapes", hundred))
    yield Contest("`check`, 100 cases", lambda: ours("check", hundred), rounds=1)
    yield Contest(
        "`check --deep`",
        lambda: ours("check", root, "--deep"),
        "h5py, np.load, PyAV script",
        lambda: peer("read_all", root),
        rounds=1,
    )
    yield Contest(
        "`show`",
        lambda: ours("show", root, "real", case.name, "-o", out / "a.png"),
        "h5py, PyAV, Pillow script",
        lambda: peer("sheet", case, out / "b.png"),
    )
    yield Contest(
        "`build`, 100 cases",
        lambda: ours("build", tempfile.mkdtemp(), hundred, "--local"),
        "h5py, Pillow, `datasets` script",
        lambda: peer("table", hundred, out),
        rounds=1,
    )
    dynpose = data.geo4d("dynpose", 377, 12, 159)
    yield Contest(
        "`build`, 4,524 DynPose cases", lambda: ours("build", tempfile.mkdtemp(), dynpose, "--local"), rounds=0
    )
    tenfold, tenfold_package = data.geo4d("dynpose", 3770, 12, 159), out / "tenfold"
    yield Contest(
        "`build`, 45,240 DynPose cases",
        lambda: ours("build", tenfold_package, tenfold, "--local"),
        target="1 GB",
        rounds=0,
    )
    for name in ("info", "check"):
        yield Contest(
            f"`{name}`, the package of 45,240 DynPose cases",
            lambda name=name: ours(name, tenfold_package if tenfold_package.exists() else built(tenfold, "--local")),
            "the same on its source",
            lambda name=name: ours(name, tenfold),
            "1 GB",
            rounds=0,
        )
