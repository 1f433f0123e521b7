#!/usr/bin/env python3
"""Train DM-ManiGAN on CUB at paper size. Any option of `raygan train` may follow."""

from raygan.cli.jobs import train_job

train_job("dm-manigan", data="cub", run="cub")
