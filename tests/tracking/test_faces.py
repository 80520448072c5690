"""Pictures of faces reach a store that MLFLOW_TRACKING_URI names only if the study asks for it."""

import base64
import re
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image

from own_code import FILES, OWN, working_in
from sketchlab.report.views import write_views
from studies import TINY, run_without_ray
from tracking.conftest import STUDY

pytestmark = pytest.mark.slow

PNG = b"\x89PNG\r\n"
MODEL = {"MLmodel", "conda.yaml", "python_env.yaml", "requirements.txt", "generator.safetensors", "settings.json"}


@pytest.fixture
def server(running_server, monkeypatch):
    """Its folder, without the files of earlier tests."""
    home, port = running_server
    shutil.rmtree(home / "mlartifacts", ignore_errors=True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    return home


def pictures_in(folder):
    """Files that are a picture, or embed one."""
    marks = PNG, base64.b64encode(PNG)
    return [path for path in folder.rglob("*") if path.is_file() and any(map(path.read_bytes().__contains__, marks))]


def but_samples(page):
    return re.sub(r'<section id="samples">.*?</section>', "", page.read_text(), flags=re.DOTALL)


def test_a_server_gets_a_study_without_faces_until_it_asks(lab, server, cli):
    assert cli("ui", "--out", lab.out.path).status == 0
    assert pictures_in(server) == []
    stored = {path.name for path in (server / "mlartifacts").rglob("*") if path.is_file()}
    assert stored == {"report.html", "table.md", "table.tex", "table.csv", *MODEL}
    [page], own_page = server.rglob("report.html"), lab.out.local / "tiny/report.html"
    assert but_samples(page) == but_samples(own_page)
    assert "upload_faces=true" in page.read_text()
    assert own_page in pictures_in(lab.out.local)
    before = lab.runs()
    assert all("upload_faces=true" in run.data.tags["samples"] for run in before.values())

    length = lab.record().length
    record = run_without_ray(STUDY, lab.out.path, {"upload_faces": True})
    assert record.length == length + 1  # the declaration, and no training
    write_views(record)
    lab.sync()
    assert page.read_bytes() == own_page.read_bytes()
    assert contents(server.rglob("*.png")) == contents((lab.out.local / "tiny/record").glob("*.png"))
    after = lab.runs()
    assert {run.info.run_id for run in after.values()} == {run.info.run_id for run in before.values()}
    assert not any("samples" in run.data.tags for run in after.values())


def contents(paths):
    return sorted(map(Path.read_bytes, paths))


def test_one_single_run_does_not_ask_for_another(bare_lab, server):
    from sketchlab import api

    api.train(TINY, out=bare_lab.out.path)
    assert pictures_in(server) == []

    api.train(TINY | {"train.seed": 1, "upload_faces": True}, out=bare_lab.out.path)
    record = bare_lab.record("train")
    _, second = record.state.active()
    assert contents(pictures_in(server)) == sorted(map(record.samples, second.validations.values()))


def test_pictures_in_the_users_package_stay_out_of_the_logged_model(bare_lab, server, tmp_path, request):
    request.addfinalizer(lambda: sys.modules.pop("my_package", None))
    study = {"name": "own", "base": OWN | {"model.name": "my_package:Net"}}
    (package := tmp_path / "mine/my_package").mkdir(parents=True)
    (package / "__init__.py").write_text(FILES["my_nets.py"])
    Image.new("L", (8, 8)).save(package / "face.png")
    with working_in(package.parent):
        run_without_ray(study, bare_lab.out.path)
        bare_lab.sync()
        assert {path.name for path in server.glob("**/code/**/*.*")} == {"__init__.py", "my_parts.py"}

        run_without_ray(study, bare_lab.out.path, {"upload_faces": True})
        bare_lab.sync()
    assert len(list(server.glob("**/code/my_package/face.png"))) == 1
    [model] = bare_lab.models("own")
    assert (model.status, model.tags) == ("READY", {})


def test_a_named_database_gets_no_faces_and_the_own_store_gets_all(lab, empty_database, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shutil.copy(empty_database, tmp_path)}")
        lab.sync()
    artifacts = lab.out.local / "mlflow-artifacts"
    assert list(artifacts.rglob("report.html"))
    assert pictures_in(artifacts) == []

    lab.sync()
    own = [lab.out.local / "tiny/report.html", *(lab.out.local / "tiny/record").glob("*.png")]
    assert contents(pictures_in(artifacts)) == contents(own)
