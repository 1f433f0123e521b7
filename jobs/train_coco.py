#!/usr/bin/env python3
"""Train DM-GAN on COCO at paper size. Any option of `raygan train` may follow."""

from pathlib import Path

from raygan.cli.jobs import train_job

train_job(str(Path(__file__).with_name("dm-gan-coco.yaml")), data="coco", run="coco")
