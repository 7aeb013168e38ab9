"""One thread waits for a lock, one for input, and one naps. None of them waits long for the GIL."""

import os
import threading
import time

from common import say


class Vault:
    def stuck(self):
        lock = threading.Lock()
        lock.acquire()
        lock.acquire()


def listen():
    os.read(0, 1)


def nap():
    time.sleep(0.02)


threading.Thread(target=Vault().stuck).start()
threading.Thread(target=listen).start()
nap()
say("ready")
while True:
    nap()
