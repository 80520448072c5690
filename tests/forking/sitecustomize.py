"""Hands a new Python process over to the fork server in server.py, if it is a driver or a Ray worker.

Python imports this file at start-up, since the test clusters have its folder on PYTHONPATH. The process then stays
as a proxy for its fork: it passes signals on, and ends with the fork's status. If it is killed, so is the fork.
"""

import gc
import itertools
import json
import os
import signal
import socket
import sys

SCRIPTS = ("/sketchlab", "jobs/ablation.py", "/setup_worker.py", "/default_worker.py")


def is_slow_to_start(arguments):
    if arguments[:1] == ["-c"]:  # the process from which a worker forks the runs that use the user's code
        return "multiprocessing.forkserver" in arguments[1] and "sketchlab." in arguments[1]
    return bool(arguments) and arguments[0].endswith(SCRIPTS)


def inherited_files():
    numbers = map(int, os.listdir("/proc/self/fd"))  # noqa: PTH208 (pathlib is slow to import)
    return [number for number in numbers if os.path.exists(f"/proc/self/fd/{number}")]  # noqa: PTH110


def hand_over(address, arguments):
    files = inherited_files()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        if server.connect_ex(address):
            return  # no server is there, so this process does the work itself
        request = {
            "proxy": os.getpid(),
            "arguments": arguments,
            "environment": dict(os.environ),
            "folder": os.getcwd(),  # noqa: PTH109
            "path": sys.path,
            "files": files,
        }
        socket.send_fds(server, [json.dumps(request).encode()], [os.open("/proc/self/ns/mnt", os.O_RDONLY), *files])
        fork = int(server.recv(32))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: os.kill(fork, number))
        status = int(server.recv(32) or 1)
    os._exit(status if status >= 0 else 128 - status)


gc.set_threshold(50_000)  # speeds up the imports of every process that is not handed over

# Without the interpreter's own options, such as -B.
arguments = list(itertools.dropwhile(lambda word: word.startswith("-") and word != "-c", sys.orig_argv[1:]))
if (address := os.environ.get("TESTS_FORK_SERVER")) and is_slow_to_start(arguments):
    hand_over(address, arguments)
