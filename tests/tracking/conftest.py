import shutil
from dataclasses import dataclass

import pytest

from sketchlab.record.journal import Record
from sketchlab.report.views import write_views
from sketchlab.storage import Folder
from sketchlab.tracking.internals import quiet_mlflow
from sketchlab.tracking.store import Store
from sketchlab.tracking.sync import catch_up, read_studies
from studies import TINY, run_without_ray
from tracking.servers import held_port, mlflow_server

EVERY_RUN = 3  # MLflow's ViewType.ALL
VARIANT = "it's 50% 日本語"
STUDY = {
    "name": "tiny",
    "base": TINY | {"model.name": "cagan"},
    "search": {"trials": 2, "space": {"train.lr": {"log": [1e-5, 1e-3]}}, "confirm": {"top": 1}},
    "ablation": {"seeds": 3, "variants": {VARIANT: {"train.lr": 1e-7}}},
}


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    write_views(run_without_ray(STUDY, out))
    return out


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """MLflow takes seconds to make one."""
    store = Store.of(Folder.at(tmp_path_factory.mktemp("empty")))
    with quiet_mlflow():
        store.connect()
    return store.database


@pytest.fixture(scope="session")
def running_server(tmp_path_factory, empty_database):
    """Its folder and port. Tests share it, so each must give its study a name of its own."""
    home = tmp_path_factory.mktemp("server")
    shutil.copy(empty_database, home)
    with held_port() as port, mlflow_server(home, port):
        yield home, port


@dataclass
class Lab:
    """A folder of studies, read through MLflow's own client."""

    out: Folder

    @property
    def client(self):
        with quiet_mlflow():
            return Store.of(self.out).connect()

    def record(self, study="tiny"):
        return Record(self.out / study)

    def sync(self):
        return catch_up(Store.of(self.out), read_studies(self.out))

    def runs(self, kind="trial", study="tiny", view=1):
        client = self.client
        found = client.search_runs([client.get_experiment_by_name(study).experiment_id], f"tags.kind = '{kind}'", view)
        by_name = {run.info.run_name: run for run in found}
        assert len(by_name) == len(found), "a run is there twice"
        return by_name

    def models(self, study="tiny"):
        return self.client.search_logged_models([self.client.get_experiment_by_name(study).experiment_id])

    def curve(self, run, metric):
        return sorted((point.step, point.value) for point in self.client.get_metric_history(run.info.run_id, metric))

    def assert_mirrored(self, study="tiny"):
        runs, recorded = self.runs(study=study), self.record(study).state.active()
        assert runs.keys() == {run.title for run in recorded}
        for run in recorded:
            assert self.curve(runs[run.title], "val/scoot") == [
                (epoch, scored.scores["scoot"]) for epoch, scored in sorted(run.validations.items())
            ]


@pytest.fixture
def bare_lab(tmp_path):
    return Lab(Folder.at(tmp_path / "my runs 50%41 ?#日本"))


@pytest.fixture
def empty_lab(bare_lab, empty_database):
    bare_lab.out.local.mkdir()
    shutil.copy(empty_database, bare_lab.out.local)
    return bare_lab


@pytest.fixture
def lab(empty_lab, finished):
    shutil.copytree(finished, empty_lab.out.local, dirs_exist_ok=True)
    return empty_lab
