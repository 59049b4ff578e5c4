"""The benchmark's scores, transcribed step by step from their definitions. They share no code with the package."""

import math

import numpy as np
from scipy import ndimage


def flow_gap(u, u_valid, v, v_valid):
    """With all the compared pixels. None for a step that is skipped."""
    u, v = u.astype(float), v.astype(float)
    with np.errstate(invalid="ignore"):
        u_moves, v_moves = (np.linalg.norm(side, axis=-1) > 0.5 for side in (u, v))
        compared = u_valid & v_valid & (u_moves | v_moves)
        if not compared.any():
            if not u_valid.any():
                return None
            return 1.0 if not (u_valid & v_valid).any() or (u_valid & u_moves).any() else None
        directions = np.random.default_rng(0).normal(size=(128, 2))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)

        def quantiles(vectors):
            vectors = vectors[np.isfinite(vectors).all(axis=1)]
            if not len(vectors):
                return np.nan
            places, known = np.linspace(0, len(vectors) - 1, 8192), np.arange(len(vectors))
            return np.array([np.interp(places, known, np.sort(vectors @ direction)) for direction in directions])

        distance = np.sqrt(np.mean((quantiles(u[compared]) - quantiles(v[compared])) ** 2))
        gap = distance / (np.sqrt(np.mean(u[compared] ** 2)) + np.sqrt(np.mean(v[compared] ** 2)))
    return gap if gap < 1 else 1.0


def depth_error(disparity, depth):
    covered = np.isfinite(depth) & (depth > 0)
    count = covered.sum()
    if not count:
        return 1.0
    places = [np.linspace(0, before - 1, after) for before, after in zip(disparity.shape, depth.shape)]
    resized = ndimage.map_coordinates(
        disparity.astype(float), np.meshgrid(*places, indexing="ij"), order=1, mode="nearest"
    )
    sides = []
    for values in (resized[covered], 1 / depth[covered].astype(float)):
        centred = values - np.median(values)
        sides.append(centred / max(np.abs(centred).mean(), 1e-8))
    error = np.sort(np.abs(sides[0] - sides[1]))[: count - int(0.01 * count)].mean()
    coverage = count / depth.size
    return coverage * error + 1 - coverage


def ellipse(radius):
    steps = range(-radius, radius + 1)
    return np.array([[abs(dx) <= round(math.sqrt(radius**2 - dy**2)) for dx in steps] for dy in steps])


def iou(true_mask, mask):
    element = ellipse(max(1, round(0.0025 * math.hypot(*mask.shape))))
    true_mask = true_mask != 0
    closed = ndimage.binary_erosion(ndimage.binary_dilation(mask, element), element, border_value=1)
    band = ndimage.binary_dilation(true_mask, element) & ~ndimage.binary_erosion(true_mask, element, border_value=1)
    union = ((true_mask | closed) & ~band).sum()
    return (true_mask & closed & ~band).sum() / union if union else 1.0


def warped_distance(a, b):
    cells = {}  # the sum and the number of cells
    for i in range(len(a)):
        for j in range(len(b)):
            before = [cells[cell] for cell in [(i, j - 1), (i - 1, j), (i - 1, j - 1)] if cell in cells]
            total, count = min(before, key=lambda cell: cell[0], default=(0, 0))
            cells[i, j] = total + math.dist(a[i], b[j]), count + 1
    total, count = cells[len(a) - 1, len(b) - 1]
    return total / count


def moving(tracks, visible, starts, on_mask, diagonal):
    moves = np.zeros(len(tracks), bool)
    for frame in range(tracks.shape[1]):
        displacements = tracks[:, frame].astype(float) - starts
        background = [q for q in range(len(tracks)) if visible[q, frame] and (on_mask.all() or not on_mask[q])]
        drift = np.median(displacements[background], axis=0) if background else 0
        moves |= visible[:, frame] & (np.linalg.norm(displacements - drift, axis=1) > 0.02 * diagonal)
    return moves


def textured(picture, starts):
    red, green, blue = picture.astype(int).transpose(2, 0, 1)
    grey = np.pad((9798 * red + 19235 * green + 3735 * blue + 16384) >> 15, 5, "symmetric")
    corners = [(round(x), round(y)) for x, y in starts.tolist()]
    return np.array([grey[y : y + 11, x : x + 11].std() > 0.5 for x, y in corners])


def track2d(reference, picture, paths, seen):
    """`reference` has the keys of tracks.npz. None where the score is uncomputable."""
    tracks, visible, starts = np.nan_to_num(reference["tracks"]), reference["visible"], reference["queries"][:, 1:]
    diagonal = math.hypot(*reference["shape"][1:])
    kept = moving(tracks, visible, starts, reference["on_mask"], diagonal)
    if picture is not None:
        kept &= textured(picture, starts)
    if not kept.any() or not seen.any():
        return None
    costs = []
    for query in np.flatnonzero(kept):
        a, b = tracks[query][visible[query]] / diagonal, paths[query][visible[query] & seen[query]] / diagonal
        costs.append(min(warped_distance(a, b), 0.03) if len(b) else 0.03)
    return max(0, 1 - np.mean(costs) / 0.03)
