"""Spins for ever in functions with the kind of names that argv[1] chooses."""

import gc
import itertools
import sys

from common import say, spin


def renamed(function, name, file):
    names = {"co_qualname": name} if sys.version_info >= (3, 11) else {}
    function.__code__ = function.__code__.replace(co_name=name, co_filename=file, **names)
    return function


def caller(name, file):
    return renamed(lambda callee: callee(), name, file)


class Café:
    def crème(self):
        Касса().плата()


class Касса:
    def плата(self):
        𠮷野()


in_latin = caller("in_latin", "/srv/é/é.py")
in_cyrillic = caller("in_cyrillic", "/srv/я/я.py")
in_emoji = caller("in_emoji", "/srv/🛒/🛒.py")


def 𠮷野():
    in_latin(lambda: in_cyrillic(lambda: in_emoji(spin)))


def widths():
    """CPython stores these in one, two and four bytes for each character."""
    while True:
        Café().crème()


def odd():
    function = caller("a;b\nc\x1b[31md\0e\ud800f<script>", "/srv/g;h/i\nj\x1b[2J.py")
    while True:
        function(spin)


def huge():
    function = caller("long" + "я" * 1_000_000, "/srv/" + "x" * 1_000_000 + ".py")
    while True:
        function(spin)


def descend(depth, job):
    return descend(depth - 1, job) if depth else job()


def run_job(number):
    """The depth of each job's stack gives away its number. Returns the address of its code."""
    source = f"def job_{number}():\n    for _ in range(200_000): pass"
    scope = {}
    exec(compile(source, "/srv/shop/jobs.py", "exec"), scope)  # noqa: S102 - Making code is the point.
    job = scope.pop(f"job_{number}")
    descend(number % 7, job)
    return id(job.__code__)


def reused():
    gc.freeze()
    addresses = set()
    for number in itertools.count():
        addresses.add(run_job(number))
        # A free-threaded build frees code only here.
        gc.collect()
        if number == 40:
            assert len(addresses) < 20, "this Python does not reuse addresses"
            say("ready")


globals()[sys.argv[1]]()
