"""Train text-edit on CUB at paper size. Any option of `raygan train` may follow, and wins over these."""

import sys

from raygan.cli import main

places = ["--data", "~/data/cub", "--out", "~/runs/editor"]
main(["train", "text-edit", "--size", "paper", *places, *sys.argv[1:]])
