"""Spins for ever at the end of the shape of stack that argv[1] names."""

import os
import sys
import threading

from common import announce, spin


def left():
    while True:
        spin()


def middle():
    while True:
        spin()


def right():
    while True:
        spin()


def start_and_join(*targets):
    started = [threading.Thread(target=target) for target in targets]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def threads():
    start_and_join(left, middle, right)


def outside_the_gil():
    announce()
    noise = os.urandom(1 << 20)
    try:
        from zlib import compress
    except ImportError:
        while True:
            os.urandom(1 << 22)
    while True:
        compress(noise)


def extension():
    threading.Thread(target=outside_the_gil).start()
    left()


def produce():
    while True:
        spin(5_000)
        yield


def relay():
    yield from produce()


def generators():
    for _ in (item for item in relay()):
        pass


def coroutines():
    import asyncio

    async def fetch():
        await asyncio.sleep(0)
        spin(200_000)

    async def serve():
        while True:
            await fetch()

    asyncio.run(serve())


class Basket:
    def __init__(self):
        self.price = self.total

    @property
    def total(self):
        spin()


def constructor():
    """From 3.13, a frame that is not Python's stands between a caller and `__init__`."""
    while True:
        Basket()


def descend(depth):
    if depth > 1:
        descend(depth - 1)
    left()


def recursion():
    sys.setrecursionlimit(2000)
    descend(1000)


def fork_worker():
    parent = os.getpid()
    if os.fork() == 0:
        while os.getppid() == parent:
            spin()
        os._exit(0)


def forks():
    """Forks one worker at once, and one for each line of input."""
    fork_worker()
    for _ in sys.stdin:
        fork_worker()


def inner_key(_):
    spin()


def sort_again():
    sorted([0], key=inner_key)


def outer_key(_):
    sort_again()


def sorting():
    while True:
        sorted([0], key=outer_key)


def compare(*_):
    spin()
    return 0


def qsort():
    from ctypes import CDLL, CFUNCTYPE, c_int, c_size_t, c_void_p

    callback = CFUNCTYPE(c_int, c_void_p, c_void_p)(compare)
    libc, numbers = CDLL(None), (c_int * 2)()
    while True:
        libc.qsort(numbers, c_size_t(2), c_size_t(4), callback)


def multiply():
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import numpy

    matrix = numpy.ones((500, 500))
    announce()
    while True:
        matrix @ matrix


def greenlets():
    from greenlet import greenlet

    def ping():
        spin(2_000)
        second.switch()

    def pong():
        spin(2_000)
        first.switch()

    def pinger():
        while True:
            ping()

    def ponger():
        while True:
            pong()

    first, second = greenlet(pinger), greenlet(ponger)
    first.switch()


globals()[sys.argv[1]]()
