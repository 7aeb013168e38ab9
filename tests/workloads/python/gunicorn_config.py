"""Serves on a free port of the loopback interface, which each worker announces."""

from common import say

bind = "127.0.0.1:0"
workers = 2
loglevel = "warning"


def post_worker_init(worker):
    say(f"ready {worker.sockets[0].getsockname()[1]}")
