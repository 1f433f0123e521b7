"""Train DM-ManiGAN on CUB at paper size. Any option of `raygan train` may follow, and wins over these."""

import sys

from raygan.cli import main

main(["train", "dm-manigan", "--size", "paper", "--data", "~/data/cub", "--out", "~/runs/cub", *sys.argv[1:]])
