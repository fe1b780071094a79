#!/usr/bin/env python3
"""Mines a log's templates with drain3, and prints how many lines it read: drain.py LOG."""

import sys

from drain3 import TemplateMiner  # type: ignore[import-untyped]
from drain3.template_miner_config import TemplateMinerConfig  # type: ignore[import-untyped]

miner = TemplateMiner(config=TemplateMinerConfig())
with open(sys.argv[1]) as log:
    for line in log:
        # It is spared the time, the level and the thread, and has no masks to apply.
        miner.add_log_message(line.split(" ", 3)[3])
print(miner.drain.get_total_cluster_size())
