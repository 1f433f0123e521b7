"""A vision-language model that writes captions."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image

from raygan.data import photos
from raygan.devices import best_device, has_native_bfloat16
from raygan.errors import RayganError

PROMPT = "Write a one-sentence caption that describes the subject and its colors."
# The model continues from these words. By itself it often starts "In this image we can see", and says less.
OPENING = "A photo of"
MAX_TOKENS = 48
THUMBNAIL_SIDE = 512
_SENTENCE_END = re.compile(r"(?<=\w\w)[.!?](?:\s|$)|[。\n]")


class Captioner:
    def __init__(self, name: str) -> None:
        """`name` is a Hugging Face repository or a folder. No code in it is run."""
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._device = device = best_device()
        precision = torch.bfloat16 if device.type == "cuda" and has_native_bfloat16(device) else torch.float32
        try:
            self._processor: Any = transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False)
            self._model: Any = transformers.AutoModelForImageTextToText.from_pretrained(
                name, dtype=precision, trust_remote_code=False, use_safetensors=True
            )
        except (OSError, ValueError, ImportError) as error:
            cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
            raise RayganError(
                f"Cannot load the captioner {name} ({cause}).\n"
                "Give a vision-language model's name on huggingface.co, or a folder with its files."
            ) from error
        self._model.to(device)
        self._processor.tokenizer.padding_side = "left"
        # By default SmolVLM enlarges a photo and reads it as 17 tiles, which takes 17 times as long.
        images = self._processor.image_processor
        if hasattr(images, "do_image_splitting"):
            images.do_image_splitting = False
            images.size = getattr(images, "max_image_size", images.size)

    @torch.inference_mode()
    def __call__(self, thumbnails: Sequence[bytes]) -> list[str]:
        """One sentence for each. Decoding is greedy, so a photo always gets the same."""
        pictures = [photos.open_photo(thumbnail) for thumbnail in thumbnails]
        inputs = self._inputs(pictures).to(self._device, self._model.dtype)
        tokens = self._model.generate(**inputs, max_new_tokens=MAX_TOKENS, do_sample=False)
        if self._processor.chat_template and not self._model.config.is_encoder_decoder:
            tokens = tokens[:, inputs["input_ids"].shape[1] :]
        answers = self._processor.batch_decode(tokens, skip_special_tokens=True)
        return [_SENTENCE_END.split(answer.strip(), maxsplit=1)[0].strip() for answer in answers]

    def _inputs(self, pictures: list[Image.Image]) -> Any:
        if not self._processor.chat_template:  # Such as BLIP, which only captions.
            return self._processor(images=pictures, return_tensors="pt")
        turns = [
            {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]},
            {"role": "assistant", "content": [{"type": "text", "text": OPENING}]},
        ]
        texts = [self._processor.apply_chat_template(turns, continue_final_message=True)] * len(pictures)
        return self._processor(
            text=texts, images=[[each] for each in pictures], padding=True, return_tensors="pt"
        )


def thumbnail(content: bytes) -> bytes:
    """What the model sees of a photo. It is small, since it may go to another node."""
    photo = photos.open_photo(content)
    with photos.damage_reported():
        picture = photos.on_white(photos.upright(photo))
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return photos.encode(picture, lossless=False)
