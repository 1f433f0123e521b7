"""Drawing a bird whose body, wings and crown have known colours."""

import colorsys
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

SIZE = 76  # Training crops 64 of every 76 pixels, so a 64 px model needs no resizing.
PALETTE = {
    "red": (220, 30, 35),
    "orange": (250, 135, 15),
    "yellow": (250, 230, 35),
    "green": (25, 165, 55),
    "blue": (30, 80, 230),
    "purple": (150, 40, 195),
    "black": (22, 22, 26),
    "white": (246, 246, 246),
}
BACKGROUND, BODY, WINGS, CROWN, TRIM = range(5)  # The values of a part mask. Trim is beak, eye and legs.
MAX_TILT = 0.2
WING_LIFTS = (0.0, 0.25, 0.5)
_TRIM_COLOUR = (112, 88, 66)
_OVERSAMPLING = 3


class Colours(NamedTuple):
    body: str
    wings: str
    crown: str


@dataclass(frozen=True)
class Pose:
    """Place and scale are in picture widths, angles in radians."""

    x: float = 0.5
    y: float = 0.5
    scale: float = 0.25
    facing: int = 1
    tilt: float = 0.0
    wing_lift: float = 0.0


def _turned(points: NDArray[np.float64], angle: float) -> NDArray[np.float64]:
    cos, sin = math.cos(angle), math.sin(angle)
    return points @ np.array([[cos, sin], [-sin, cos]])


def _ellipse(x: float, y: float, half_width: float, half_height: float) -> NDArray[np.float64]:
    angles = np.linspace(0, 2 * math.pi, 28, endpoint=False)
    return np.stack([x + half_width * np.cos(angles), y + half_height * np.sin(angles)], axis=1)


def _outlines(wing_lift: float) -> list[tuple[int, NDArray[np.float64]]]:
    """The parts of a bird that faces right, back to front, around the centre of its body."""
    shoulder = np.array([0.25, -0.02])
    wing = np.array(
        [[0.1, 0], [0, -0.24], [-0.4, -0.33], [-1.15, -0.1], [-0.75, 0.2], [-0.3, 0.32], [0, 0.22]]
    )
    crown = [[1.0, -0.66], [0.92, -0.98], [0.6, -1.14], [0.12, -1.12], [0.26, -0.85], [0.22, -0.62]]
    return [
        (TRIM, np.array([[-0.14, 0.5], [-0.06, 0.5], [-0.08, 0.98], [-0.16, 0.98]])),
        (TRIM, np.array([[0.16, 0.5], [0.24, 0.5], [0.26, 0.98], [0.18, 0.98]])),
        (TRIM, np.array([[0.95, -0.62], [1.36, -0.46], [0.95, -0.34]])),
        (BODY, np.array([[-0.5, -0.05], [-1.36, 0.2], [-1.26, 0.52], [-0.5, 0.45]])),
        (BODY, _ellipse(0, 0.1, 0.82, 0.58)),
        (BODY, _ellipse(0.62, -0.5, 0.42, 0.42)),
        (CROWN, np.array(crown)),
        (WINGS, _turned(wing, wing_lift) + shoulder),
        (TRIM, _ellipse(0.76, -0.5, 0.07, 0.07)),
    ]


def draw_mask(pose: Pose, size: int) -> Image.Image:
    mask = Image.new("L", (size, size), BACKGROUND)
    pen = ImageDraw.Draw(mask)
    for part, outline in _outlines(pose.wing_lift):
        points = (_turned(outline, pose.tilt) * (pose.facing, 1) * pose.scale + (pose.x, pose.y)) * size
        pen.polygon(points.ravel().tolist(), fill=part)
    return mask


def _random_pose(random: np.random.Generator) -> Pose:
    return Pose(
        x=random.uniform(0.47, 0.53),
        y=random.uniform(0.49, 0.55),
        scale=random.uniform(0.24, 0.28),
        facing=int(random.choice((-1, 1))),
        tilt=random.uniform(-MAX_TILT, MAX_TILT),
        wing_lift=float(random.choice(WING_LIFTS)),
    )


def muted_colour(hue: float, saturation: float, value: float) -> tuple[int, ...]:
    """A background colour, from three numbers in 0 to 1. None is near a bird's colour."""
    channels = colorsys.hsv_to_rgb(hue, 0.1 + 0.22 * saturation, 0.5 + 0.24 * value)
    return tuple(round(255 * channel) for channel in channels)


def _draw_scenery(random: np.random.Generator, size: int) -> Image.Image:
    top, bottom, ground, sun = (muted_colour(*random.random(3)) for _ in range(4))
    sky = Image.fromarray(np.linspace(top, bottom, size).astype(np.uint8)[:, None])
    scenery = sky.resize((size, size), Image.Resampling.NEAREST)
    pen = ImageDraw.Draw(scenery)
    pen.circle(
        (random.uniform(0, size), random.uniform(0, 0.4 * size)), random.uniform(0.08, 0.18) * size, sun
    )
    left, right = random.uniform(0.65, 0.95, 2) * size
    pen.polygon([(0, left), (size, right), (size, size), (0, size)], fill=ground)
    return scenery


def draw_bird(colours: Colours, random: np.random.Generator) -> tuple[Image.Image, Image.Image]:
    """A picture of a bird in a random pose and place, and its part mask."""
    size = SIZE * _OVERSAMPLING
    mask = draw_mask(_random_pose(random), size)
    shades = np.array([PALETTE[name] for name in colours]) + random.integers(-8, 9, (3, 3))
    bird = mask.copy()
    bird.putpalette([0, 0, 0, *shades.clip(0, 255).ravel().tolist(), *_TRIM_COLOUR])
    picture = _draw_scenery(random, size)
    picture.paste(bird.convert("RGB"), mask=mask.point([0] + [255] * 255))
    return picture.reduce(_OVERSAMPLING), mask.resize((SIZE, SIZE), Image.Resampling.NEAREST)
