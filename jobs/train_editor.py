#!/usr/bin/env python3
"""Train text-edit on CUB at paper size. Any option of `raygan train` may follow."""

from raygan.cli.jobs import train_job

train_job("text-edit", data="cub", run="editor")
