import gc
import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

from machines import QUIET, Cluster, ForkServer
from sketchlab.cli.app import main

SHARED = Path(__file__).parents[2] / "shared"

gc.set_threshold(50_000)  # at the default of 700, a tenth of the time goes on walking the libraries' objects


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Each of the two workers of `make test` starts on one half of this list, and takes from the other's end when idle.

    So each half begins with its cluster tests, and the short tests that are left keep both workers busy to the end.
    The cluster tests that mostly wait run beside those that need every core.
    """
    waiting = [item for item in items if item.get_closest_marker("waits")]
    busy = [item for item in items if "fork_server" in item.fixturenames and item not in waiting]
    short = [item for item in items if item not in busy and item not in waiting]
    middle = max(0, len(items) // 2 - len(busy))
    items[:] = [*busy, *short[:middle], *waiting, *short[middle:]]


@pytest.fixture(scope="session", autouse=True)
def scratch_home(tmp_path_factory):
    """Keeps the tests out of the user's home, and Ray's and MLflow's traffic on this machine."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # without it, Ray's head asks cloud metadata services
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")))
        # With the last one set, every process that a test starts would compile sketchlab again.
        for name in ("MLFLOW_TRACKING_URI", "SKETCHLAB_CACHE", "SKETCHLAB_OUT", "PYTHONDONTWRITEBYTECODE"):
            patch.delenv(name, raising=False)
        for name, value in (QUIET | {"HOME": str(home), "OMP_NUM_THREADS": "1"}).items():
            patch.setenv(name, value)
        yield home


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Like a worker with one CPU, whose results those made in this process must equal bit for bit."""
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def shared():
    """Real faces and golden values, which are kept beside the repository and never in it."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real faces in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def fork_server(scratch_home):
    with closing(ForkServer()) as server:
        yield server


@pytest.fixture
def cluster(tmp_path, fork_server):
    with closing(Cluster(tmp_path, fork_server)) as cluster:
        yield cluster


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs a `sketchlab` command in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Outcome(ended.value.code, *capsys.readouterr())

    return run
