"""Spends 60%, 30% and 10% of its time in three functions, for argv[1] CPU seconds or for ever."""

import sys
import time

from common import lap, report_clocks, report_clocks_if_asked, say

TENTH = 50_000


class Till:
    def sixty(self):
        turns = 6 * TENTH
        while turns:
            turns -= 1

    class Drawer:
        @staticmethod
        def thirty():
            turns = 3 * TENTH
            while turns:
                turns -= 1


def main(seconds):
    def ten():
        turns = TENTH
        while turns:
            turns -= 1

    lap("start")
    say("ready")
    while time.thread_time() < seconds:
        Till().sixty()
        lap("sixty")
        Till.Drawer.thirty()
        lap("thirty")
        ten()
        lap("ten")
        report_clocks_if_asked()
    report_clocks()


main(float(sys.argv[1]) if sys.argv[1:] else float("inf"))
