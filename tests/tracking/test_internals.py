"""These fail when MLflow changes a private API that sketchlab.tracking.internals uses. test_ui.py tests its server."""

import ast
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sketchlab.tracking import internals
from sketchlab.tracking.internals import DEFAULTS, quiet_mlflow

PUBLIC = {"artifacts", "entities", "exceptions", "models", "pyfunc", "types"}


def test_no_other_file_imports_a_private_part_of_mlflow():
    for path in set(Path(internals.__file__).parent.glob("*.py")) - {Path(internals.__file__)}:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("mlflow") for alias in node.names), path
            if isinstance(node, ast.ImportFrom) and node.module.startswith("mlflow"):
                assert node.module in {"mlflow", *(f"mlflow.{name}" for name in PUBLIC)}, path
                assert not any(alias.name.startswith("_") for alias in node.names), path


@pytest.mark.slow
@pytest.mark.parametrize("name", DEFAULTS)
def test_a_setting_is_changed_for_this_thread_alone(name, monkeypatch):
    monkeypatch.delenv(name, raising=False)
    with quiet_mlflow():
        from mlflow import environment_variables

        variable = getattr(environment_variables, name)
        assert variable.get() == DEFAULTS[name] != variable.default
        with ThreadPoolExecutor() as pool:
            assert pool.submit(variable.get).result() == variable.default
    assert variable.get() == variable.default


@pytest.mark.slow
def test_the_users_own_timeout_holds(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "77")
    with quiet_mlflow():
        from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_TIMEOUT

        assert MLFLOW_HTTP_REQUEST_TIMEOUT.get() == 77


@pytest.mark.slow
def test_metrics_are_not_tied_to_the_users_active_model(lab, monkeypatch):
    monkeypatch.setenv("MLFLOW_ACTIVE_MODEL_ID", "m-of-another-store")
    with ThreadPoolExecutor() as pool:  # MLflow reads the variable once in each thread
        pool.submit(lab.sync).result()
    lab.assert_mirrored()


@pytest.mark.slow
def test_a_store_that_is_deleted_under_a_process_is_rebuilt(bare_lab, finished, empty_database):
    shutil.copytree(finished, bare_lab.out.local)
    database = Path(shutil.copy(empty_database, bare_lab.out.local))
    bare_lab.sync()
    before = bare_lab.runs()["trial 1"].info.run_id
    database.unlink()
    bare_lab.sync()

    bare_lab.assert_mirrored()
    after = bare_lab.runs()["trial 1"].info.run_id
    assert after != before
    assert after.encode() in database.read_bytes()
