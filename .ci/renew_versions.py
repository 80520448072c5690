"""Rewrites constraints.txt with the newest versions that pyproject.toml admits. It installs none of them."""

import json
import re
import subprocess
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
HEADER = "# The exact versions that `make install`, CI and ray_cluster.yaml install. `make versions` renews them.\n"
INSTALLERS = ["pip", "editables~=0.3"]  # Hatchling asks for the second in an editable install


def resolve(requirements: list[str], python: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as scratch:
        venv.create(scratch, with_pip=True)
        install = [f"{scratch}/bin/pip", "install", "--quiet"]
        subprocess.run([*install, "--upgrade", "pip"], check=True)  # an old one downloads all that it resolves
        options = ["--dry-run", "--ignore-installed", "--only-binary=:all:", f"--python-version={python}", "--report=-"]
        report = json.loads(subprocess.check_output([*install, *options, *requirements]))
    packages = [item["metadata"] for item in report["install"]]
    # A local version, as in torch's +cpu, is not on PyPI.
    return {re.sub(r"[-_.]+", "-", each["name"]).lower(): each["version"].partition("+")[0] for each in packages}


def main() -> None:
    document = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project = document["project"]
    extras = [need for needs in project["optional-dependencies"].values() for need in needs]
    requirements = [*project["dependencies"], *extras, *document["build-system"]["requires"], *INSTALLERS]
    # For the oldest Python, since a newer one would get versions that it cannot install.
    versions = resolve(requirements, project["requires-python"].removeprefix(">="))
    lines = [f"{name}=={version}\n" for name, version in sorted(versions.items())]
    (ROOT / "constraints.txt").write_text("".join([HEADER, *lines]))


if __name__ == "__main__":
    main()
