"""Spins in the library argv[1], built from corrupt.c, with the damage that argv[2] names."""

import ctypes
import sys

from common import say


def inner(damage):
    damage()


def outer():
    damage = ctypes.PyDLL(sys.argv[1])[sys.argv[2]]
    say("ready")
    while True:
        inner(damage)


outer()
