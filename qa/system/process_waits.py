"""Starts one process for each kind of wait, and prints what the agent should say of each:
[pid, name, object, holder_pid], with null for what does not matter. They last until they are ended.
"""
import fcntl
import json
import os
import select
import signal
import socket
import struct
import threading
import time


def start(action):
    """Returns the pid of a child that has done `action`, or is stuck in it."""
    pid = os.fork()
    if pid == 0:
        action()
        time.sleep(1000)
        os._exit(0)
    return pid


def expect(*wait):
    print(json.dumps(wait), flush=True)


def pair(name, target, near, far, action):
    """The waiter has only `near`, and the holder only `far`."""
    holder = start(lambda: os.close(near))
    os.close(far)
    expect(start(lambda: action(near)), name, target, holder)
    os.close(near)


def lock(path, take):
    done, tell = os.pipe()
    holder = start(lambda: (take(os.open(path, os.O_RDWR | os.O_CREAT)), os.write(tell, b".")))
    os.read(done, 1)
    os.close(done)
    os.close(tell)
    waiter = start(lambda: take(os.open(path, os.O_RDWR)))
    expect(waiter, "wait:lock", os.path.abspath(path), holder)


def connection(family, address, action):
    with socket.socket(family) as listener, socket.socket(family) as client:
        listener.bind(address)
        listener.listen()
        address = listener.getsockname()
        client.connect(address)
        ends = client.detach(), listener.accept()[0].detach()
    pair("wait:socket", address if family == socket.AF_UNIX else "%s:%d" % address, *ends, action)


def read(descriptor):
    os.read(descriptor, 1)


def poller(make):
    def action(descriptor):
        waiter = make()
        waiter.register(descriptor, select.POLLIN)
        waiter.poll()
    return action


def backend(connection, lifeline, held):
    """As PostgreSQL's does, it also watches a pipe that tells of its parent's death."""
    def action():
        os.close(held)
        waiter = select.epoll()
        waiter.register(connection, select.POLLIN)
        waiter.register(lifeline, select.POLLIN)
        waiter.poll()
    return action


def join_thread():
    thread = threading.Thread(target=time.sleep, args=(1000,))
    thread.start()
    thread.join()


pair("wait:pipe", None, *os.pipe(), read)
pair("wait:pipe", None, *reversed(os.pipe()), lambda full: os.write(full, bytes(1 << 21)))
os.mkfifo("fifo")
reading = os.open("fifo", os.O_RDONLY | os.O_NONBLOCK)
os.set_blocking(reading, True)
pair("wait:pipe", os.path.abspath("fifo"), reading, os.open("fifo", os.O_WRONLY), read)

lock("flock", lambda file: fcntl.flock(file, fcntl.LOCK_EX))
lock("fcntl", lambda file: fcntl.lockf(file, fcntl.LOCK_EX))
lock("ofd", lambda file: fcntl.fcntl(file, fcntl.F_OFD_SETLKW,
                                     struct.pack("hhqqq", fcntl.F_WRLCK, 0, 0, 0, 0)))

for how in read, poller(select.poll), poller(select.epoll), lambda d: select.select([d], [], []):
    connection(socket.AF_INET, ("127.0.0.1", 0), how)
connection(socket.AF_UNIX, os.path.abspath("socket"), read)

terminal = os.openpty()[1]
expect(start(lambda: read(terminal)), "wait:input", os.ttyname(terminal), None)
expect(start(lambda: None), "wait:sleep", None, None)
expect(start(lambda: os.kill(os.getpid(), signal.SIGSTOP)), "wait:stopped", None, None)
expect(start(join_thread), "wait:futex", None, None)

near, far = (end.detach() for end in socket.socketpair())
client = start(lambda: os.close(near))
os.close(far)
lifeline = os.pipe()
expect(start(backend(near, *lifeline)), "wait:socket", None, client)
os.close(near)

expect(os.getpid(), "wait:child", None, None)
os.wait()
