"""Pictures in rows, each row beside its caption."""

import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

CAPTION_WIDTH = 230
SMALLEST_CELL = 128
GAP = 4
HEADER = 24

Row = tuple[str, Sequence[Image.Image]]


def draw_sheet(rows: Sequence[Row], headings: Sequence[str], picture_size: int) -> Image.Image:
    cell = max(picture_size, SMALLEST_CELL)
    pitch = cell + GAP
    sheet = Image.new("RGB", (CAPTION_WIDTH + len(headings) * pitch, HEADER + len(rows) * pitch), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for column, heading in enumerate(headings):
        pen.text((CAPTION_WIDTH + column * pitch + cell / 2, HEADER / 2), heading, "black", font, anchor="mm")
    for row, (caption, pictures) in enumerate(rows):
        top = HEADER + row * pitch
        text = textwrap.fill(caption, width=30, max_lines=6, placeholder=" ...")
        pen.multiline_text((2 * GAP, top + cell / 2), text, "black", font, anchor="lm")
        for column, picture in enumerate(pictures):
            fitted = ImageOps.pad(picture, (cell, cell), Image.Resampling.LANCZOS, color="white")
            sheet.paste(fitted, (CAPTION_WIDTH + column * pitch, top))
    return sheet
