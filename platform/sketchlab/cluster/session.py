"""Joins the running Ray cluster, or starts a private one, and keeps Ray's own output out of the user's way."""

import logging
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants, services

import sketchlab
import sketchnets
from sketchlab.cache import cache_folder
from sketchlab.environment import environment
from sketchlab.errors import UserError
from sketchlab.progress import console
from sketchlab.storage import Folder

LOG = "ray.log"
ANSWER_SECONDS = 10

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps Ray on loopback
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


@contextmanager
def session(folder: Folder, own_code: list[Path]) -> Iterator[None]:
    # Workers get the driver's own code, whatever version is installed on their nodes.
    code = [*(str(Path(str(package.__file__)).parent) for package in (sketchlab, sketchnets)), *map(str, own_code)]
    with _chatter_to(folder):
        if ray.is_initialized():  # a notebook's own connection
            yield
            return
        with ExitStack() as stack:
            try:
                if address := _running_cluster():
                    _join(address, code)
                else:
                    _start(stack, code)
                yield
            finally:
                ray.shutdown()


def _running_cluster() -> str | None:
    if address := os.environ.get("RAY_ADDRESS"):
        return None if address == "local" else address
    # `ray start` leaves its address in a file, which outlives a head that was killed.
    address = services.find_bootstrap_address(None)
    return address if address and services.find_gcs_addresses() and _answers(address) else None


def _join(address: str, code: list[str]) -> None:
    try:
        if "://" in address:  # a dashboard, or Ray Client, through which Tune would run away from the record
            raise ValueError("give its head as HOST:PORT, or send the study there with `ray job submit`.")
        if not _answers(address):  # Ray itself would keep trying for many minutes
            raise ConnectionError("nothing answers there. Check that its head is up.")
        ray.init(address, runtime_env={"py_modules": code})
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(
            f"The Ray cluster at {address} cannot be joined: {error}\nSet RAY_ADDRESS=local to use this machine alone."
        ) from None


def _answers(address: str) -> bool:
    head = urlsplit(f"//{services.canonicalize_bootstrap_address(address)}")
    try:
        with socket.create_connection((head.hostname, head.port or 0), ANSWER_SECONDS):
            return True
    except OSError:
        return False


def _start(private: ExitStack, code: list[str]) -> None:
    # Ray's head asks cloud metadata services who hosts it, unless its home holds this file. So it gets its own home.
    home = Path(private.enter_context(tempfile.TemporaryDirectory(prefix="sketchlab-")))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    private.enter_context(environment(PRIVATE | {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN}))
    private.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
    ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read the variable when it was imported
    workers = {"py_modules": code, "env_vars": {"HOME": str(Path.home())}}
    with environment({"HOME": str(home)}):
        ray.init("local", include_dashboard=False, runtime_env=workers)


_TOKEN = secrets.token_hex(32)  # one for the process, as Ray remembers the first that it sees


@contextmanager
def _chatter_to(folder: Folder) -> Iterator[None]:
    with ExitStack() as stack:
        path = folder.local / LOG if folder.local else cache_folder() / "logs" / f"{Path(folder.path).name}.{LOG}"
        path.parent.mkdir(parents=True, exist_ok=True)
        log = stack.enter_context(path.open("a", buffering=1))
        stack.callback(setattr, console, "file", None)
        console.file = sys.stderr
        stack.enter_context(redirect_stdout(log))
        stack.enter_context(redirect_stderr(log))
        for name in ("ray", "ray.tune", "ray.train", "ray.data"):
            logger = logging.getLogger(name)
            stack.callback(setattr, logger, "handlers", logger.handlers)
            logger.handlers = [] if logger.propagate and name != "ray" else [logging.StreamHandler(log)]
        yield
