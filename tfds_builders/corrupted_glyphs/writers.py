"""Simulated writers. They draw on a 105x105 page, as Omniglot's did, which is then shrunk."""

import numpy as np

from tfds_builders import characters
from tfds_builders.corrupted_glyphs import alphabets

_PAGE = 105
_PEN_RADIUS = 2
# Pen positions between two points of a stroke: enough for the pen's marks to overlap.
_SUBSTEPS = 4


def write(character: alphabets.Character, count: int, rng: np.random.RandomState) -> np.ndarray:
    """The character as `count` writers draw it: uint8 `[count, 28, 28]`, ink 255 on 0."""
    strokes = np.array(character)
    paths = _lay_out(_vary_strokes(strokes, count, rng), rng)
    return np.array([characters.shrink(page) for page in _ink(paths)])


def _complex_normal(rng: np.random.RandomState, scale: float, *shape: int) -> np.ndarray:
    return rng.normal(0, scale, shape) + 1j * rng.normal(0, scale, shape)


def _vary_strokes(strokes: np.ndarray, count: int, rng: np.random.RandomState) -> np.ndarray:
    """Each writer's version `[count, strokes, points]` of the ideal `[strokes, points]`."""
    stroke_count, point_count = strokes.shape
    centres = strokes.mean(axis=1, keepdims=True)
    turn_and_scale = np.exp(_complex_normal(rng, 0.08, count, stroke_count, 1))
    moves = _complex_normal(rng, 0.02, count, stroke_count, 1)
    paths = centres + (strokes - centres) * turn_and_scale + moves

    # Displaced control points bend a stroke; more of them, displaced less, are the hand's tremor.
    lengths = np.abs(np.diff(strokes)).sum(axis=1, keepdims=True)
    along = np.linspace(0, 1, point_count)
    for controls, scale in ((5, 0.026), (14, 0.008)):
        influence = np.exp(-(((along - np.linspace(0, 1, controls)[:, None]) * controls) ** 2))
        jitter = _complex_normal(rng, scale, count, stroke_count, controls, 1)
        paths += (jitter * influence).sum(axis=2) * np.sqrt(lengths)

    # A smooth warp of the whole page changes proportions, yet leaves joined strokes joined.
    for _ in range(3):
        wave = _complex_normal(rng, 3.0, count, 1, 1)
        phase = rng.uniform(0, 2 * np.pi, (count, 1, 1))
        paths += _complex_normal(rng, 0.025, count, 1, 1) * np.sin((wave * paths).real + phase)
    return paths


def _lay_out(paths: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Gives each writer's paths a slant, proportions, size and place, in pixels of the page."""
    shape = (len(paths), 1, 1)
    # z + b * conj(z) stretches and shears; the factor before it turns.
    paths = np.exp(1j * rng.normal(0, 0.06, shape)) * (
        paths + _complex_normal(rng, 0.06, *shape) * paths.conj()
    )
    sizes = rng.normal(62, 5) * np.exp(rng.normal(0, 0.12, len(paths)))
    offsets = _complex_normal(rng, 5.0, len(paths))
    usable = _PAGE - 1 - 2 * _PEN_RADIUS
    placed = []
    for path, size, offset in zip(paths, sizes, offsets, strict=True):
        centre, width, height = alphabets.bounds(path)
        scale = min(size, usable) / max(width, height)
        across, down = (usable - scale * width) / 2, (usable - scale * height) / 2
        offset = complex(min(max(offset.real, -across), across), min(max(offset.imag, -down), down))
        placed.append((path - centre) * scale + offset + (_PAGE - 1) / 2 * (1 + 1j))
    return np.array(placed)


def _ink(paths: np.ndarray) -> np.ndarray:
    """Boolean pages `[count, 105, 105]`, inked along the paths by a round pen."""
    steps = np.arange(_SUBSTEPS) / _SUBSTEPS
    points = (paths[..., :-1, None] + np.diff(paths)[..., None] * steps).reshape(len(paths), -1)
    rows, columns = np.rint(points.imag).astype(int), np.rint(points.real).astype(int)
    centres = (np.arange(len(paths))[:, None] * _PAGE + rows) * _PAGE + columns

    down, across = np.mgrid[-_PEN_RADIUS : _PEN_RADIUS + 1, -_PEN_RADIUS : _PEN_RADIUS + 1]
    nib = (down * _PAGE + across)[np.hypot(down, across) < _PEN_RADIUS + 0.5]
    pages = np.zeros((len(paths), _PAGE, _PAGE), bool)
    pages.put(centres[..., None] + nib, True)
    return pages
