"""A real MLflow server on loopback, which keeps all that it is sent in its folder."""

import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress

from machines import wait_for


@contextmanager
def mlflow_server(folder, port):
    def answers():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=1):
            return True

    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    variables = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    variables.pop("MLFLOW_TRACKING_URI", None)
    server = subprocess.Popen(
        command, cwd=folder, env=variables, start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        wait_for(answers, 60)
        yield
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
