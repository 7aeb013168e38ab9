"""Leaks 100 MiB through the extension in the folder that it is given, while ten times that is freed."""

import importlib
import sys

sys.path.insert(0, sys.argv[1])
extension = importlib.import_module("extension")


def leak() -> None:
    extension.keep(1024)


def harmless() -> None:
    extension.borrow(2048)


print("ready", flush=True)
sys.stdin.readline()
for _ in range(100 * 1024):
    for _ in range(5):
        harmless()
    leak()
print("done", flush=True)
sys.stdin.readline()
