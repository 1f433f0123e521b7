"""The options that say how to read a source."""

import re
from dataclasses import dataclass

from raygan.errors import RayganError

PLACEHOLDER = re.compile(r"\{(?:class|label|)\}")


@dataclass(frozen=True)
class Hints:
    """What the user says where a source cannot be understood by itself."""

    captions: str | None = None  # A second place, which holds the captions.
    image_column: str | None = None
    caption_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    # For photos without a caption: a text with a place for the class, or a vision-language model.
    caption_template: str | None = None
    captioner: str | None = None

    def __post_init__(self) -> None:
        if self.caption_template and self.captioner:
            raise RayganError("--caption-template and --captioner both write captions. Leave one out.")
        if unknown := re.search(r"\{[^{}]*\}?|\}", PLACEHOLDER.sub("", self.caption_template or "")):
            raise RayganError(
                f"--caption-template has {unknown[0]}. Mark the class's place with {{class}}, "
                'as in "a photo of a {class}".'
            )

    @property
    def writes_captions(self) -> bool:
        return bool(self.caption_template or self.captioner)
