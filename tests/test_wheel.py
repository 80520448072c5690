import os
import subprocess
import sys
import zipfile

import pytest

from machines import ROOT


@pytest.mark.slow
def test_the_wheel_works_away_from_the_checkout(tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, "."]
    subprocess.run(build, cwd=ROOT, env=os.environ | {"PIP_BUILD_CONSTRAINT": "constraints.txt"}, check=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    templates = [
        {path.name for path in top.glob("sketchlab/report/templates/*")}
        for top in (tmp_path / "site", ROOT / "platform")
    ]
    assert templates[0] == templates[1]
    script = "from sketchlab.config.load import shipped_studies; print(*sorted(shipped_studies().values()), sep='\\n')"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    found = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True, check=True
    )
    studies = sorted((ROOT / "search_spaces").glob("*.yaml"))
    assert found.stdout.splitlines() == [str(tmp_path / "site/sketchlab/search_spaces" / path.name) for path in studies]
