"""Imports the large libraries once, and forks a process for each command that sitecustomize.py hands over.

A DDP study starts a dozen Python processes, each of which would spend seconds on the same imports. A fork gets the
arguments, environment, folder, open files and mounts of the process that it stands for. sketchlab itself is never
imported here, so each fork finds its own copy as a new process would.

Usage: server.py FOLDER. It listens on FOLDER/socket, and FOLDER/PID holds the id of the fork that stands for PID.
It ends, with all its forks, when its standard input is closed.
"""

import atexit
import ctypes
import fcntl
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

PRELOADED = """
    torch torch._dynamo torchvision pandas pyarrow.parquet scipy.stats scipy.ndimage scipy.signal matplotlib.figure
    optuna mlflow mlflow.store.tracking.sqlalchemy_store ray.tune ray.train.torch ray.data ray.util.state
""".split()  # noqa: SIM905
# huggingface_hub reads HF_HOME and HF_HUB_OFFLINE when it is imported, and each test node has its own.
NEVER_PRELOADED = {"sketchlab", "sketchnets", "huggingface_hub.constants"}


@dataclass
class Fork:
    pid: int
    ended: int  # a file descriptor that can be read once the fork has ended
    note: Path


def serve(folder):
    """Returns only in a fork, with that fork's request and files."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(str(folder / "socket"))
    listener.listen(128)
    print("listening", flush=True)  # callers may queue up while the libraries are imported
    gc.set_threshold(50_000)
    for name in PRELOADED:
        importlib.import_module(name)
    assert not NEVER_PRELOADED & sys.modules.keys()
    gc.freeze()  # or each fork's first collection would copy all of the memory

    forks = {}  # by the connection to their proxy
    while True:
        ready = select.select([sys.stdin, listener, *forks, *(fork.ended for fork in forks.values())], [], [])[0]
        for proxy, fork in list(forks.items()):
            if sys.stdin in ready or proxy in ready or fork.ended in ready:
                end(forks.pop(proxy), proxy)
        if sys.stdin in ready:
            os._exit(0)
        if listener not in ready:
            continue
        proxy = listener.accept()[0]
        message, files, *_ = socket.recv_fds(proxy, 1 << 20, 200)
        if not message:  # it was killed before it could ask
            proxy.close()
            continue
        request = json.loads(message)
        if not (pid := os.fork()):
            for connection in (listener, proxy, *forks):
                connection.close()
            for fork in forks.values():
                os.close(fork.ended)
            return request, files
        for file in files:
            os.close(file)
        forks[proxy] = Fork(pid, os.pidfd_open(pid), folder / str(request["proxy"]))
        forks[proxy].note.write_text(str(pid))
        with suppress(OSError):
            proxy.send(b"%d" % pid)


def end(fork, proxy):
    """Either the fork or its proxy has ended, and now the other does."""
    fork.note.unlink()
    os.kill(fork.pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(fork.pid, 0)[1])
    os.close(fork.ended)
    with proxy, suppress(OSError):
        proxy.send(b"%d" % status)


def take_over(request, mounts, *files):
    os.setsid()
    if not os.path.samestat(os.fstat(mounts), Path("/proc/self/ns/mnt").stat()):
        assert ctypes.CDLL(None).setns(mounts, 0) == 0
    os.chdir(request["folder"])
    # By way of high numbers, since a file may have arrived under the number that another one needs.
    moved = [fcntl.fcntl(file, fcntl.F_DUPFD, max(*request["files"], *files) + 1) for file in files]
    for file in (mounts, *files):
        os.close(file)
    for file, number in zip(moved, request["files"], strict=True):
        os.dup2(file, number)
        os.close(file)
    sys.stdout.reconfigure(line_buffering=True)
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.path[:] = dict.fromkeys([*request["path"], *sys.path])
    sys.dont_write_bytecode = "PYTHONDONTWRITEBYTECODE" in os.environ
    tempfile.tempdir = None
    sys.modules["numpy"].random.seed()
    signal.signal(signal.SIGINT, signal.default_int_handler)


def run(arguments):
    """Does what `python ARGUMENTS` would, and returns its status."""
    try:
        if arguments[0] == "-c":
            sys.argv = ["-c", *arguments[2:]]
            sys.path.insert(0, "")
            exec(arguments[1], {"__name__": "__main__"})
        else:
            sys.argv = arguments
            sys.path.insert(0, str(Path(arguments[0]).resolve().parent))
            runpy.run_path(arguments[0], run_name="__main__")
    except SystemExit as error:
        if isinstance(error.code, str):
            print(error.code, file=sys.stderr)
            return 1
        return error.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    request, files = serve(Path(sys.argv[1]))
    take_over(request, *files)
    status = run(request["arguments"])
    # Python's own ending, up to the point where it would spend seconds on freeing the libraries' objects.
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)
