"""Train DM-GAN on Oxford-102 at paper size. Any option of `raygan train` may follow, and wins over these."""

import sys

from raygan.cli import main

places = ["--data", "~/data/flowers", "--out", "~/runs/flowers"]
main(["train", "dm-gan", "--size", "paper", *places, *sys.argv[1:]])
