"""Does argv[1] rounds of work, 42 frames deep, and says how many seconds that took."""

import sys
import time

from common import say


def work():
    total = 0
    for number in range(100_000):
        total += number * number % 7
    return total


def descend(depth):
    return descend(depth - 1) if depth > 1 else work()


say("ready")
start = time.perf_counter()
for _ in range(int(sys.argv[1])):
    descend(40)
say(time.perf_counter() - start)
