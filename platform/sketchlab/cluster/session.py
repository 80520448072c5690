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

import sketchlab
import sketchnets
from sketchlab.cluster import ray_private
from sketchlab.environment import environment
from sketchlab.errors import UserError
from sketchlab.progress import console
from sketchlab.storage import Folder, cache_folder

LOG = "ray.log"
CONNECT_SECONDS = 10
TOKEN = secrets.token_hex(32)  # of all private clusters in this process, as Ray keeps using the first token it sees
PRIVATE_CLUSTER = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
# Ray Train would wait 30 s for a frozen rank to leave its group. It reads this in an actor of its own.
ON_WORKERS = {"TORCH_PROCESS_GROUP_SHUTDOWN_TIMEOUT_S": "3"}


@contextmanager
def session(folder: Folder, own_code: list[Path]) -> Iterator[None]:
    # Workers get the driver's own code, whatever version is installed on their nodes.
    code = [*(str(Path(str(package.__file__)).parent) for package in (sketchlab, sketchnets)), *map(str, own_code)]
    with _output_to_log(folder), ExitStack() as stack:
        if ray.is_initialized():  # a notebook's own connection, which must stay open
            yield
            return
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
    address = ray_private.last_started_address()
    return address if address and _answers(address) else None


def _join(address: str, code: list[str]) -> None:
    try:
        if "://" in address:  # a dashboard, or Ray Client, which would run Tune in a process that lacks the record
            raise ValueError("give its head as HOST:PORT, or send the study there with `ray job submit`.")
        if not _answers(address):  # Ray itself would keep trying for many minutes
            raise ConnectionError("nothing answers there. Check that its head is up.")
        ray.init(address, runtime_env={"py_modules": code, "env_vars": ON_WORKERS})
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(
            f"The Ray cluster at {address} cannot be joined: {error}\nSet RAY_ADDRESS=local to use this machine alone."
        ) from None


def _answers(address: str) -> bool:
    head = urlsplit(f"//{ray_private.host_and_port(address)}")
    try:
        with socket.create_connection((head.hostname, head.port or 0), CONNECT_SECONDS):
            return True
    except OSError:
        return False


def _start(stack: ExitStack, code: list[str]) -> None:
    # The head gets a temporary home, so that the file which keeps it from querying the network is not in the user's.
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sketchlab-")))
    (home / ray_private.CLUSTER_CONFIG).write_text("{}")
    stack.enter_context(environment(PRIVATE_CLUSTER | {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or TOKEN}))
    stack.enter_context(ray_private.loopback_only())
    workers = {"py_modules": code, "env_vars": ON_WORKERS | {"HOME": str(Path.home())}}
    with environment({"HOME": str(home)}):
        ray.init("local", include_dashboard=False, runtime_env=workers)


@contextmanager
def _output_to_log(folder: Folder) -> Iterator[None]:
    """Only sketchlab's own console still writes to the terminal."""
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
