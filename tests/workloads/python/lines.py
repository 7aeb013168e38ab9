"""Splits one function's time among lines. A comment names the clock that each is charged to."""

import threading

from common import lap, report_clocks_if_asked, say


def callee(turns):
    while turns:
        turns -= 1


def work():
    say("ready")
    while True:
        turns = 150_000
        while turns:  # bytecode
            turns -= 1  # bytecode
        lap("bytecode")
        callee(100_000)  # call
        lap("call")
        sum(range(200_000))  # builtin
        lap("builtin")
        report_clocks_if_asked()


# A free-threaded build gives each further thread its own copy of the bytecode.
worker = threading.Thread(target=work)
worker.start()
worker.join()
