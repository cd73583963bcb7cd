#!/usr/bin/python3
"""backup.py TABLE SECONDS: locks the table, and keeps the next import waiting for that long.

It returns once it has the lock, and goes on in the background.
"""
import fcntl
import os
import re
import sys
import time
from pathlib import Path

path, seconds = Path(sys.argv[1] + ".lock"), float(sys.argv[2])
has_lock, tell = os.pipe()
if os.fork():
    os.close(tell)
    os.read(has_lock, 1)
    sys.exit()

with path.open("w") as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    os.close(tell)
    waiter = re.compile(f"-> .*:{path.stat().st_ino} ")
    while path.exists() and not waiter.search(Path("/proc/locks").read_text()):
        time.sleep(0.02)
    if path.exists():
        time.sleep(seconds / 2)
        with path.with_name("import.log").open("a") as log:
            print('level=warning msg="the backup is running late"', file=log)
        time.sleep(seconds / 2)
