"""Train DM-GAN on COCO at paper size. Any option of `raygan train` may follow, and wins over these."""

import sys
from pathlib import Path

from raygan.cli import main

recipe = Path(__file__).with_name("dm-gan-coco.yaml")
places = ["--data", "~/data/coco", "--out", "~/runs/coco"]
main(["train", str(recipe), "--size", "paper", *places, *sys.argv[1:]])
