"""Syncs a file 200 times, and does other work in between."""

import os
import sys
import time


class Ledger:
    def save(self, file):
        os.write(file, b"entry" * 1000)
        began = time.monotonic_ns()
        os.fsync(file)
        print("fsync", (time.monotonic_ns() - began) // 1000)


def afterwards():
    time.sleep(0.002)


file = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
print("ready", flush=True)
sys.stdin.readline()
for _ in range(200):
    Ledger().save(file)
    afterwards()
print("done")
