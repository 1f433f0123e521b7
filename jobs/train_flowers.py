#!/usr/bin/env python3
"""Train DM-GAN on Oxford-102 at paper size. Any option of `raygan train` may follow."""

from raygan.cli.jobs import train_job

train_job("dm-gan", data="flowers", run="flowers")
