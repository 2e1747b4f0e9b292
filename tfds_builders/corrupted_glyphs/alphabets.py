"""Invents alphabets. A character is the ideal path of the pen, before anyone writes it.

Points are complex numbers, column + 1j * row, so a product turns and scales them. A stroke is an
array of points along a smooth curve or a line with corners.
"""

import numpy as np
from scipy import interpolate

Character = list[np.ndarray]

POINTS_PER_STROKE = 48

_SHAPES = ("line", "arc", "hook", "loop", "ring", "wave", "corner")
_SHAPE_WEIGHTS = np.array([4.0, 2.0, 1.5, 1.0, 0.6, 1.0, 1.8])
_CANDIDATES = 8


def invent(size: int, rng: np.random.RandomState) -> list[Character]:
    """`size` characters that share a stock of strokes and a style.

    Each is centred on 0, and the longer side of its bounding box is about 1.
    """
    # Each alphabet favours a few shapes, so that some are angular and others curly.
    preferences = rng.dirichlet(0.6 * _SHAPE_WEIGHTS)
    stock = [_stroke(rng.choice(_SHAPES, p=preferences), rng) for _ in range(rng.randint(6, 12))]
    extra_strokes = rng.uniform(0.8, 2.2)
    dottiness = rng.choice([0.03, 0.3], p=[0.75, 0.25])

    characters: list[Character] = []
    for _ in range(size):
        count = 1 + rng.binomial(4, extra_strokes / 4)
        # Of a few tries, take one that is legible and unlike the alphabet's other characters.
        tries = [_character(count, stock, dottiness, rng) for _ in range(_CANDIDATES)]
        crowding = np.array([_crowding(each) for each in tries])
        scores = _novelty(tries, characters) - np.maximum(crowding, 0.15)
        characters.append(tries[scores.argmax()])
    return characters


def _character(
    count: int, stock: list[np.ndarray], dottiness: float, rng: np.random.RandomState
) -> Character:
    strokes: Character = []
    for index in range(count):
        if count == 1:
            stroke = _spline(_wander(rng.randint(5, 9), rng))
        elif rng.rand() < 0.75:
            stroke = stock[rng.randint(len(stock))]
        else:
            stroke = _stroke(rng.choice(_SHAPES), rng)
        if rng.rand() < 0.3:
            stroke = stroke * 1j ** rng.randint(4)
        strokes.append(_place(stroke * rng.uniform(0.5, 1.0), strokes, rng) if index else stroke)

    strokes = _fit(strokes, rng)
    if rng.rand() < dottiness:
        for _ in range(rng.randint(1, 3)):
            dot = 0.02 * np.exp(2j * np.pi * np.linspace(0, 1, POINTS_PER_STROKE))
            strokes.append(_beside(dot, np.concatenate(strokes), rng))
        strokes = _fit(strokes, rng)
    return strokes


def _stroke(shape: str, rng: np.random.RandomState) -> np.ndarray:
    """A stroke of the named shape, about 1 across."""
    t = np.linspace(0, 1, POINTS_PER_STROKE)
    if shape == "wave":
        points = _spline(_wander(rng.randint(4, 7), rng))
    elif shape == "corner":
        turns = np.pi * rng.choice([-0.5, 0.5] * 3 + [-0.75, 0.75], rng.randint(2, 5))
        vertices = np.cumsum([0, *(rng.uniform(0.5, 1, len(turns)) * np.exp(1j * turns.cumsum()))])
        points = np.interp(t, np.linspace(0, 1, len(vertices)), vertices)
    else:
        # The rest are given by the pen's heading, in turns, as it moves at a steady speed.
        heading = {
            "line": 0 * t,
            "arc": rng.uniform(0.25, 0.75) * t,
            "hook": rng.uniform(0.4, 0.9) * np.clip((t - 0.55) / 0.45, 0, 1) ** 1.5,
            "loop": rng.uniform(0.75, 1.1) * np.clip((t - rng.uniform(0.2, 0.5)) / 0.45, 0, 1),
            "ring": rng.uniform(0.9, 1.3) * t,
        }[shape]
        points = np.cumsum(np.exp(2j * np.pi * rng.choice([-1, 1]) * heading))
    # Scripts prefer upright and level strokes to slanted ones.
    eighths = 2 * rng.randint(4) + (rng.rand() < 0.15)
    points = points * np.exp(1j * (eighths * np.pi / 4 + rng.normal(0, 0.04)))
    centre, width, height = bounds(points)
    return (points - centre) / max(width, height)


def _wander(count: int, rng: np.random.RandomState) -> np.ndarray:
    """`count` points in the unit square, each a fair step from the one before."""
    points = [complex(*rng.rand(2))]
    while len(points) < count:
        point = complex(*rng.rand(2))
        if 0.3 < abs(point - points[-1]) < 0.75:
            points.append(point)
    return np.array(points)


def _spline(knots: np.ndarray) -> np.ndarray:
    curve = interpolate.CubicSpline(np.linspace(0, 1, len(knots)), knots, bc_type="natural")
    return curve(np.linspace(0, 1, POINTS_PER_STROKE))


def _place(stroke: np.ndarray, others: Character, rng: np.random.RandomState) -> np.ndarray:
    """Joins the stroke to an earlier one or sets it apart, where it hides little earlier ink."""
    ink = np.concatenate(others)
    if rng.rand() < 0.15:
        return _beside(stroke, ink, rng)
    placements = []
    for _ in range(3):
        host = others[rng.randint(len(others))]
        joint = host[rng.choice([0, -1, rng.randint(len(host))], p=[0.25, 0.3, 0.45])]
        grip = stroke[rng.choice([0, -1, len(stroke) // 2], p=[0.45, 0.35, 0.2])]
        placements.append(stroke - grip + joint)
    hidden = (np.abs(np.array(placements)[..., None] - ink).min(axis=2) < 0.1).mean(axis=1)
    sprawl = [max(bounds(np.concatenate([ink, each]))[1:]) for each in placements]
    return placements[np.argmin(hidden + 0.4 * np.array(sprawl))]


def _beside(stroke: np.ndarray, ink: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Slides the stroke outwards from the ink's centre until the two are clear of each other."""
    direction = np.exp(1j * (rng.randint(4) * np.pi / 2 + rng.normal(0, 0.4)))
    stroke = stroke - bounds(stroke)[0] + bounds(ink)[0]
    while np.abs(stroke[:, None] - ink).min() < 0.17:
        stroke = stroke + 0.08 * direction
    return stroke


def _fit(strokes: Character, rng: np.random.RandomState) -> Character:
    """Centres and scales the character, and widens its shorter side a little."""
    centre, width, height = bounds(np.concatenate(strokes))
    longer = max(width, height)
    widening = rng.uniform(0, 0.5)
    across, down = (longer * max(side / longer, 0.3) ** widening for side in (width, height))
    return [(s - centre).real / across + 1j * (s - centre).imag / down for s in strokes]


def _crowding(character: Character) -> float:
    """The share of the pen's path that runs so close to another part that the two would merge."""
    strokes = np.array(character)[:, ::2]
    steps = np.abs(np.gradient(strokes, axis=1))
    # The offset sets the strokes far apart along the path, however near they are on the page.
    travelled = (steps.cumsum(axis=1) + 100 * np.arange(len(strokes))[:, None]).ravel()
    points = strokes.ravel()
    near = np.abs(points[:, None] - points) < 0.12
    elsewhere = np.abs(travelled[:, None] - travelled) > 0.2
    return float(np.average((near & elsewhere).any(axis=1), weights=steps.ravel()))


def _novelty(tries: list[Character], others: list[Character]) -> np.ndarray:
    """The Hausdorff distance from each try to the nearest of the others."""
    if not others:
        return np.zeros(len(tries))

    def outlines(characters: list[Character]) -> np.ndarray:
        return np.array([np.concatenate(c)[:: 2 * len(c)] for c in characters])

    gaps = np.abs(outlines(tries)[:, None, :, None] - outlines(others)[None, :, None, :])
    distances = np.maximum(gaps.min(axis=2).max(axis=2), gaps.min(axis=3).max(axis=2))
    return distances.min(axis=1)


def bounds(points: np.ndarray) -> tuple[complex, float, float]:
    """The centre, width and height of the points' bounding box."""
    left, right = points.real.min(), points.real.max()
    top, bottom = points.imag.min(), points.imag.max()
    return complex(left + right, top + bottom) / 2, right - left, bottom - top
