"""All that sketchlab uses of Ray's internals, which have no public equal. Tests fail when Ray changes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from ray._private import ray_constants, services

from sketchlab.environment import environment

HEAD = "node:__internal_head__"  # a resource that only the head node has
CLUSTER_CONFIG = "ray_bootstrap_config.yaml"  # a head with no such file in its home queries cloud metadata services


def last_started_address() -> str | None:
    """The address that `ray start` last wrote to its file, if any Ray is running. The file outlives a killed head."""
    address = services.find_bootstrap_address(None)
    return address if address and services.find_gcs_addresses() else None


def host_and_port(address: str) -> str:
    """Resolves `auto` and `localhost` as `ray.init` does."""
    return str(services.canonicalize_bootstrap_address(address))


@contextmanager
def loopback_only() -> Iterator[None]:
    """Despite its name, the variable works on Linux too. This process has read it already, when it imported Ray."""
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        with environment({ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def autoscaler_config(gcs_address: str) -> Path | None:
    """Ray has no call that says what its autoscaler may launch, so the file is found on that process's command line."""
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        for word in words if f"--gcs-address={gcs_address}" in words else []:
            if word.startswith("--autoscaling-config="):
                return Path(word.partition("=")[2]).expanduser()
    return None


def actor_of(trial: Any) -> Any:
    return trial.temporary_state.ray_actor


def error_of(trial: Any) -> str:
    """`Trial.get_error` reads a copy of this file, which does not exist yet when the scheduler hears of the error."""
    return Path(trial.error_file).read_text()


def forget_last_result(trial: Any) -> None:
    trial.run_metadata.last_result = {"trial_id": trial.trial_id, "done": True}
