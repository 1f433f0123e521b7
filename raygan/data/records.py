"""What a source yields and a store holds."""

from dataclasses import dataclass

Box = tuple[float, float, float, float]  # Left, top, width and height, in pixels.


@dataclass(frozen=True)
class Record:
    """One photo with its captions."""

    name: str
    split: str
    image: bytes
    captions: list[str]
    label: str | None = None
    box: Box | None = None
    masks: bytes | None = None  # A PNG whose values number the parts; 0 is the background.
    crop_to_box: bool = False


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str
