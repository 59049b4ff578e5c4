"""The metrics' definitions, in plain float64 NumPy and SciPy, sharing no code with the package."""

import numpy as np
from scipy.optimize import nnls
from scipy.signal import convolve2d
from scipy.spatial.transform import Rotation


def psnr(a, b, mask=None):
    squares = (a / 255 - b / 255) ** 2
    return -10 * np.log10(squares.mean() if mask is None else squares[mask].mean())


def ssim(a, b, mask=None):
    gaussian = np.exp(-(np.arange(-5, 6) ** 2) / 4.5)[None]
    gaussian /= gaussian.sum()

    def blur(values):
        seen = np.ones(values.shape) if mask is None else mask * 1.0
        for taps in (gaussian, gaussian.T):
            count = convolve2d(seen, np.ones_like(taps), "valid")
            values, seen = convolve2d(values * seen, taps, "valid") * 11 / np.maximum(count, 1), (count > 0) * 1.0
        return values

    maps = []
    for x, y in zip(np.moveaxis(a / 255, 2, 0), np.moveaxis(b / 255, 2, 0)):
        mx, my = blur(x), blur(y)
        vx, vy = (blur(x * x) - mx**2).clip(0), (blur(y * y) - my**2).clip(0)
        covariance = (blur(x * y) - mx * my).clip(-np.sqrt(vx * vy), np.sqrt(vx * vy))
        maps.append((2 * mx * my + 1e-4) / (mx**2 + my**2 + 1e-4) * (2 * covariance + 9e-4) / (vx + vy + 9e-4))
    return np.mean(maps)


def pose_errors(estimated, goal, align="first"):
    inverse = np.linalg.inv
    if align == "first":
        estimated, goal = inverse(estimated[0]) @ estimated, inverse(goal[0]) @ goal
        estimated[:, :3, 3] *= nnls(estimated[:, :3, 3].reshape(-1, 1), goal[:, :3, 3].ravel())[0]
    else:
        ours, theirs = (path[:, :3, 3] - path[:, :3, 3].mean(0) for path in (estimated, goal))
        turn = Rotation.align_vectors(theirs, ours)[0]
        moved = turn.apply(ours)
        estimated = estimated.copy()
        estimated[:, :3, :3] = turn.as_matrix() @ estimated[:, :3, :3]
        estimated[:, :3, 3] = moved * (moved * theirs).sum() / (moved**2).sum() + goal[:, :3, 3].mean(0)

    def sizes(errors):
        return np.degrees(Rotation.from_matrix(errors[:, :3, :3]).magnitude()), np.linalg.norm(errors[:, :3, 3], axis=1)

    angles, distances = sizes(inverse(goal) @ estimated)
    turns, moves = sizes(inverse(inverse(goal[:-1]) @ goal[1:]) @ inverse(estimated[:-1]) @ estimated[1:])
    rms = {"ate": distances, "rpe_translation": moves, "rpe_rotation": turns}
    means = {"rotation_error": angles.mean(), "translation_error": distances.mean()}
    return means | {name: np.sqrt(np.mean(errors**2)) for name, errors in rms.items()}


def track_scores(tracks, visible, true_tracks, true_visible, queries, mode="first"):
    points = [(q, t) for q, t in np.ndindex(visible.shape) if t > queries[q] or (mode == "strided" and t < queries[q])]
    jaccards, shares = [], []
    for threshold in (1, 2, 4, 8, 16):
        seen = {at for at in points if true_visible[at]}
        right = {at for at in seen if np.hypot(*(tracks[at] - true_tracks[at])) < threshold}
        claimed = {at for at in points if visible[at]}
        jaccards.append(len(right & claimed) / (len(seen) + len(claimed - right)))
        shares.append(len(right) / len(seen))
    return {
        "average_jaccard": np.mean(jaccards),
        "average_pts_within_thresh": np.mean(shares),
        "occlusion_accuracy": np.mean([visible[at] == true_visible[at] for at in points]),
    }


def flow_errors(flow, truth, valid):
    valid = valid & np.isfinite(truth).all(-1)
    flow, truth = flow[valid].astype("f8"), truth[valid].astype("f8")
    errors = np.linalg.norm(flow - truth, axis=1)
    return {"epe": errors.mean(), "outliers": np.mean((errors > 3) & (errors > np.linalg.norm(truth, axis=1) / 20))}


def depth_errors(depth, truth, valid=True, align="median"):
    valid = valid & np.isfinite(truth) & (truth > 0)
    depth, truth = depth[valid].astype("f8"), truth[valid].astype("f8")
    if align == "median":
        depth *= np.median(truth) / np.median(depth)
    elif align == "scale_shift":
        depth = np.polyval(np.polyfit(depth, truth, 1), depth)
    elif align == "disparity":
        depth = 1 / np.polyval(np.polyfit(depth, 1 / truth, 1), depth)
    depth = np.where(depth > 0, depth, np.inf).clip(max=2 * truth.max())
    ratios = np.maximum(depth / truth, truth / depth)
    return {"abs_rel": np.mean(abs(depth - truth) / truth), "delta1": np.mean(ratios < 1.25)}
