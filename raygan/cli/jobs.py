"""What the scripts in jobs/ share."""

import os
import sys
from typing import NoReturn

from raygan.cli import main


def train_job(recipe: str, data: str, run: str) -> NoReturn:
    """`raygan train` at paper size. The script's own arguments follow, and so win."""
    storage = os.environ.get("RAYGAN_STORAGE", "~").rstrip("/")
    places = ["--data", f"{storage}/data/{data}", "--out", f"{storage}/runs/{run}"]
    main(["train", recipe, "--size", "paper", *places, *sys.argv[1:]])
