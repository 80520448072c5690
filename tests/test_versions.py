"""constraints.txt, the one list of exact versions."""

import re
import shutil
import subprocess
import tomllib
from importlib.metadata import distribution

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from machines import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = PYPROJECT["project"]["optional-dependencies"].values()
NEEDS = [Requirement(need) for needs in (PYPROJECT["project"]["dependencies"], *EXTRAS) for need in needs]


@pytest.fixture
def listed():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    assert [line for line in lines if not re.fullmatch(r"[a-z0-9-]+==[\w.]+", line)] == []
    return dict(line.split("==") for line in lines)


def test_the_list_has_a_version_within_each_of_the_projects_ranges(listed):
    for need in (*NEEDS, *map(Requirement, PYPROJECT["build-system"]["requires"])):
        version = listed.get(canonicalize_name(need.name))
        assert version, f"{need.name} is not listed. Run `make versions`."
        assert version in need.specifier, f"{need} is listed as {version}. Run `make versions`."


def test_all_that_the_project_needs_is_installed_as_listed(listed):
    installed, waiting, seen = {}, list(NEEDS), set()
    while waiting:
        need = waiting.pop()
        package = distribution(need.name)
        installed[canonicalize_name(need.name)] = Version(package.version).public
        for extra in ("", *need.extras):
            if (package.name, extra) not in seen:
                seen.add((package.name, extra))
                further = map(Requirement, package.requires or [])
                waiting += [each for each in further if not each.marker or each.marker.evaluate({"extra": extra})]
    assert installed == {name: listed.get(name) for name in installed}


def test_the_wheel_keeps_its_ranges():
    assert [need for need in NEEDS if "==" in str(need.specifier)] == []


def assert_installs_from_the_list(script):
    installs = [line for line in script.replace("\\\n", " ").splitlines() if re.search(r"\bpip3? +install", line)]
    assert installs
    for line in installs:
        assert not re.search(r"[=<>~]=|[<>]\d", line), "it has versions of its own"
        assert "--constraint constraints.txt" in line
        assert "--editable" not in line or "--build-constraint constraints.txt" in line


def test_a_cluster_installs_from_the_list():
    config = yaml.safe_load((ROOT / "ray_cluster.yaml").read_text())
    commands = [command for key, value in config.items() if key.endswith("commands") for command in value]
    assert_installs_from_the_list("\n".join(commands))


def test_make_installs_from_the_list_and_again_when_it_changes(tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    (tmp_path / ".venv").mkdir()
    for name in ("pyproject.toml", "constraints.txt", ".venv/installed"):
        (tmp_path / name).touch()
    command = ["make", "--dry-run", "install"]
    assert "pip" not in subprocess.check_output(command, cwd=tmp_path, text=True)
    changed = subprocess.check_output([*command, "--what-if=constraints.txt"], cwd=tmp_path, text=True)
    assert_installs_from_the_list(changed + (ROOT / ".ci/run").read_text())
