"""All use of MLflow's private API: settings for one thread, its cached connections, and its pages in this process."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from sketchlab.environment import environment

DEFAULTS = {  # the user's environment may say otherwise
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": 0,  # MLflow's own retries take minutes, and may create a run twice
    "MLFLOW_HTTP_REQUEST_TIMEOUT": 10,
    "MLFLOW_DISABLE_TELEMETRY": True,
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": False,
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": True,
    "MLFLOW_UV_AUTO_DETECT": False,  # it would copy the working directory's project files into a model
}
IGNORED = ("MLFLOW_ACTIVE_MODEL_ID", "_MLFLOW_ACTIVE_MODEL_ID")  # they would tie our metrics to the user's model
ON_IMPORT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_DISABLE_AGENT_HINT": "1"}

_inside = ContextVar("inside", default=False)


@contextmanager
def quiet_mlflow() -> Iterator[None]:
    """Imports MLflow. Inside, it prints nothing, sends no telemetry and gives up on a server within seconds.

    Setting environment variables would also change a notebook's own use of MLflow, and Ray's workers inherit them.
    """
    _patch_settings()
    token = _inside.set(True)
    try:
        yield
    finally:
        _inside.reset(token)


@cache
def _patch_settings() -> None:
    with environment({} if "mlflow" in sys.modules else ON_IMPORT):
        from mlflow import environment_variables

    for name in (*DEFAULTS, *IGNORED):
        if variable := getattr(environment_variables, name, None):
            _patch(variable, name)
    for name in ("mlflow", "alembic"):
        for handler in logging.getLogger(name).handlers:
            handler.addFilter(lambda _: not _inside.get())


def _patch(variable: Any, name: str) -> None:
    usual, value = variable.get, DEFAULTS.get(name)
    variable.get = lambda: value if _inside.get() and (name in IGNORED or not variable.is_set()) else usual()


def close_connections(uri: str) -> None:
    """MLflow keeps them for the life of the process, even if their database file has been deleted since."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    if engine := SqlAlchemyStore._engine_map.get(uri):
        engine.dispose()


@contextmanager
def web_app(uri: str, artifacts: str) -> Iterator[Any]:
    """MLflow's pages as an ASGI app. `mlflow server` starts slower, can be orphaned, and always has the assistant."""
    settings = {
        "_MLFLOW_SERVER_FILE_STORE": uri,  # these four are how `mlflow server` sets up its workers
        "_MLFLOW_SERVER_REGISTRY_STORE": uri,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": artifacts,
        "_MLFLOW_SGI_NAME": "uvicorn",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    logging.getLogger("mlflow").setLevel(logging.CRITICAL)  # it logs errors in normal use; real ones show on the page
    with environment(settings):
        with warnings.catch_warnings(action="ignore"):
            from mlflow.server.assistant.api import assistant_router

            assistant_router.routes.clear()  # it would look for language models on this machine, and offer to run them
            from mlflow.server.fastapi_app import app
        yield app
