"""random_job.py SEED MILLISECONDS: writes a job with one planted cause into the current directory.

`job` is the command to record. `outside` is to run beside it, and makes the file `ready`. `planted`
has the right first cause, as JSON. Every program but the system's is a link to `actor`, under a name
that says nothing of its part.
"""
import json
import os
import random
import shlex
import shutil
import sys

dice = random.Random(int(sys.argv[1]))
LENGTH = int(sys.argv[2])
BLOCKS = 60
serials = iter(dice.sample(range(100, 1000), 900))
outside, signs = [], []


def fresh(prefix):
    return f"{prefix}{next(serials)}"


def actor():
    name = fresh("p")
    os.link(shutil.which("actor"), name)
    return name


def write(name, text):
    with open(name, "w", encoding="ascii") as file:
        file.write(text + "\n")
    os.chmod(name, 0o755)
    return "./" + name


def script(text, name=None):
    return write(name or fresh("s"), f"#!/bin/{dice.choice(['sh', 'bash'])}\n{text}")


def address():
    return fresh("a") + dice.choice(["", ".port"])


def innocent(share):
    """It takes up to that share of the planted length."""
    length = int(LENGTH * share * dice.uniform(0.5, 1))
    return f"./{actor()} " + dice.choice([f"nap:{length}", f"cpu:{length // 4}"])


def filters():
    return "".join(dice.choice(["cat", "gzip -1", "tr a b", f"./{actor()} copy"]) + " | "
                   for _ in range(dice.randrange(3)))


def start_outside(before, after):
    """A program that is no part of the job. The job starts once it has taken the steps `before`."""
    name, sign = actor(), fresh("r")
    outside.append(f"./{name} {before} touch:{sign} {after} &")
    signs.append(f"await:{sign}")
    return name


# Each of these gives a command, and what must be said of it. What computes may be kept from a CPU.

def computing():
    name = actor()
    return f"./{name} cpu:{LENGTH}", {"name": name, "why": ["cpu", "starved"]}


def sleeping():
    name = dice.choice(["sleep", actor()])
    command = f"sleep {LENGTH / 1000}" if name == "sleep" else f"./{name} nap:{LENGTH}"
    return command, {"name": name, "why": ["sleep"]}


def retrying():
    return (f"for try in 1 2 3 4 5; do ./{actor()} cpu:2; sleep {LENGTH / 5000}; done",
            {"name": "sleep", "why": ["sleep"]})


def slow_stage():
    name, step = actor(), dice.choice(["cpus", "naps"])
    slow = f"./{name} {step}:{LENGTH}"
    source = f"./{actor()} emit:{BLOCKS} | " + "cat | " * dice.randrange(2)
    command = dice.choice([f"{slow} emit:{BLOCKS} | {filters()}wc -c",
                           f"{source}{slow} copy:{BLOCKS} | {filters()}wc -c",
                           f"{source}{slow} copy:{BLOCKS}"])
    return (command + " >/dev/null",
            {"name": name, "why": ["cpu", "starved"] if step == "cpus" else ["sleep"]})


def foreign_lock():
    lock, sign, name = fresh("l"), fresh("g"), dice.choice(["flock", actor()])
    holder = start_outside(f"lock:{lock}", f"await:{sign} nap:{LENGTH}")
    command = f"flock {lock} true" if name == "flock" else f"./{name} lock:{lock}"
    return (f": >{sign}; {command}",
            {"name": name, "why": ["lock"], "holder": holder, "object": os.path.abspath(lock)})


def foreign_server():
    where, name = address(), actor()
    holder = start_outside(f"listen:{where}", f"accept nap:{LENGTH} reply")
    return f"./{name} ask:{where}", {"name": name, "why": ["socket"], "holder": holder}


def rival():
    sign, name = fresh("g"), actor()
    pin = f"taskset -c {dice.choice(sorted(os.sched_getaffinity(0)))}"
    outside.append(f"{pin} ./{actor()} await:{sign} cpu:{LENGTH * 2} &")
    return (f": >{sign}; nice -n 8 {pin} ./{name} cpu:{LENGTH // 7}",
            {"name": name, "why": ["starved"]})


# Each of these gives a command that cannot end before the one that it is given.

def sequence(command):
    return f"{innocent(0.1)}; {command}; {innocent(0.1)}"


def subshell(command):
    return dice.choice([f"( {command}; : )", f"{fresh('v')}=$( {command}; echo x )"])


def function(command):
    name = fresh("f")
    return f"{name}() {{ {command}; }}; {name}"


def shim(command):
    return script(f"exec {script(command)}")


def first_stage(command):
    return f"{{ {command}; echo x; }} | {filters()}wc -c >/dev/null"


def later_stage(command):
    rest = dice.choice([">/dev/null", f"| {filters()}wc -c >/dev/null"])
    return f"./{actor()} emit:{BLOCKS} | {{ {command}; cat; }} {rest}"


def background(command):
    jobs = [f"{{ {command}; }} &", f"{innocent(0.6)} &"]
    dice.shuffle(jobs)
    return f"( {' '.join(jobs)} {innocent(0.1)}; wait )"


def make(command):
    needs = dice.sample(["slow", "quick"], 2)
    rules = [f"all: {' '.join(needs)}\n\t{innocent(0.1)}", f"quick:\n\t{innocent(0.6)}",
             f"slow:\n\t{script(command)}", "SHELL = /bin/" + dice.choice(["sh", "bash"])]
    return f"MAKEFLAGS= make -s -j2 -f {write(fresh('m'), chr(10).join(rules))}"


def xargs(command):
    jobs = dice.sample([script(command), script(innocent(0.3)), script(innocent(0.1))], 3)
    return f"echo {' '.join(jobs)} | xargs -n1 -P2 env"


def fifo(command):
    name = fresh("q")
    os.mkfifo(name)
    return f"{{ {command}; echo x; }} >{name} & cat {name} >/dev/null"


def own_lock(command):
    lock, sign = fresh("l"), fresh("g")
    waiter = dice.choice([f"flock {lock} true", f"./{actor()} lock:{lock}"])
    return f"flock {lock} {script(f': >{sign}; {command}')} & ./{actor()} await:{sign}; {waiter}"


def own_server(command):
    where, sign, server = address(), fresh("g"), fresh("v")
    return (f"./{actor()} listen:{where} touch:{sign} accept run:{script(command)} reply accept & "
            f"{server}=$!; ./{actor()} await:{sign} ask:{where}; kill ${server}")


def noise(command):
    """It lasts longer than the cause, or takes more CPU time, and nothing waits for it."""
    steps, helper = dice.choice(["nap:60000", "cpu:60000", "sync:" + fresh("d")]), fresh("v")
    if dice.randrange(3) == 0:
        start_outside("", steps)
        return command
    return f"./{actor()} {steps} >/dev/null & {helper}=$!; {command}; kill ${helper}"


def main():
    plant = dice.choice([computing, sleeping, retrying, slow_stage, slow_stage, foreign_lock,
                         foreign_server, rival])
    layers = dice.choices([sequence, subshell, function, shim, first_stage, later_stage, background,
                           make, xargs, fifo, own_lock, own_server], k=dice.randint(1, 4))
    layers.insert(dice.randint(0, len(layers)), noise)
    command, planted = plant()
    for layer in layers:
        command = layer(command)
        if dice.randrange(3) == 0:
            command = script(command)
    script(command, "job")
    write("outside", "\n".join(["#!/bin/sh", *outside, shlex.join(["actor", *signs, "touch:ready"]),
                                "exec sleep 300"]))
    planted["shape"] = " in ".join(part.__name__ for part in [plant, *layers])
    write("planted", json.dumps(planted))


main()
