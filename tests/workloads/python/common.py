"""How the workloads burn time, and how they tell a test the truth about themselves."""

import json
import os
import select
import sys
import threading
import time

announced = set()
clocks = {}
lap_start = 0.0


def say(line):
    """One write keeps the lines of threads and processes apart."""
    os.write(1, f"{line}\n".encode())


def announce():
    """Says `ready TID STACK` once for each thread, with the stack as Python itself sees it."""
    thread = threading.get_native_id()
    if thread in announced:
        return
    announced.add(thread)
    frames, frame = [], sys._getframe(1)
    while frame:
        file = os.path.basename(frame.f_code.co_filename)
        frames.append([frame.f_code.co_name, file, frame.f_lineno])
        frame = frame.f_back
    say(f"ready {thread} {json.dumps(frames[::-1])}")


def spin(turns=50_000):
    """Runs bytecode for a few milliseconds."""
    announce()
    while turns:
        turns -= 1


def lap(name):
    """Charges `name` with this thread's CPU time since the last lap."""
    global lap_start
    now = time.thread_time()
    clocks[name] = clocks.get(name, 0.0) + now - lap_start
    lap_start = now


def report_clocks():
    global lap_start
    say(json.dumps(clocks))
    clocks.clear()
    lap_start = time.thread_time()


def report_clocks_if_asked():
    """A test asks with a line on standard input."""
    if select.select([0], [], [], 0)[0] and os.read(0, 1):
        report_clocks()
