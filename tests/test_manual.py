import csv
import json
import re
import shutil

import numpy as np
import pytest
import yaml
from jsonschema import Draft202012Validator

from machines import ROOT
from own_code import FILES, working_in
from sketchlab.config.load import load_study, shipped_studies
from sketchlab.errors import UserError

DOCS, EXAMPLES = ROOT / "docs", ROOT / "examples"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def schema():
    document = json.loads((DOCS / "study.schema.json").read_text())
    Draft202012Validator.check_schema(document)
    return Draft202012Validator(document)


@pytest.mark.parametrize(("page", "command"), [("study.schema.json", "schema"), ("settings.md", "schema --markdown")])
def test_generated_pages_are_current(cli, page, command):
    current = cli(*command.split()).out == (DOCS / page).read_text()
    assert current, f"Regenerate it with: sketchlab {command} > docs/{page}"


@pytest.mark.parametrize("path", [*shipped_studies().values(), EXAMPLES / "study.yaml"], ids=lambda path: path.stem)
def test_the_schema_accepts_every_study_here(schema, path):
    schema.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("base: {train: {lr: 2e-4}, model.width: 8, model.regions: [3]}", True),
        ("base: {data.size: [64, 48], eval: {size: 64, metrics: 'scoot, fsim'}, data.flip: 'no', loss: }", True),
        ("{base: , search: , resources: , name: 2024}", True),
        ("bases: {a: {model.name: cgan, ablation: {seeds: 3}}, 日本: {base: {model: {name: cgan}}}}", True),
        ("search: {trials: 2, space: {train.lr: {log: [5e-5, 1e-3], when: {model: {width: 8}}}}}", True),
        ("{base: {model.name: 'my_nets:Net'}, ablation: {variants: {a: {model: {extra: false}}}}}", True),
        ("base: {loss: {own: 'my_terms:edges', power: 2}}", True),
        ("search: {trials: 2, scale: {model: {width: 8}}, space: {train.lr: {log: [1, 2]}}}", True),
        ("search: {trials: 2, scale: {model.widht: 8}, space: {train.lr: {log: [1, 2]}}}", False),
        ("base: {model: {widht: 8}}", False),
        ("base: {model.widht: 8}", False),
        ("base: {model.name: pannet}", False),
        ("base: {train: {epoch: 8}}", False),
        ("base: {trian.epochs: 8}", False),
        ("base: {train.lr: fast}", False),
        ("base: {loss.alpha: 2}", False),
        ("base: {data.size: big}", False),
        ("base: {model.name: 'my_nets:Net', loss.lamda: 1}", False),
        ("bases: {a: {model.widht: 8}}", False),
        ("bases: {a: {ablation: {variants: {b: {loss: {lamda: 1}}}}}}", False),
        ("ablation: {seed: 3}", False),
        ("ablations: {seeds: 3}", False),
        ("search: {trials: 2, space: {model.widht: {choice: [4, 8]}}}", False),
        ("search: {trials: 2, space: {train.lr: {logs: [1, 2]}}}", False),
    ],
)
def test_the_schema_and_the_loader_agree(schema, text, valid, tmp_path):
    assert schema.is_valid(yaml.safe_load(text)) == valid
    with working_in(tmp_path, FILES | {"study.yaml": text}):
        if valid:
            load_study("study.yaml")
        else:
            with pytest.raises(UserError):
                load_study("study.yaml")


def test_the_tutorial_shows_the_example_as_it_is():
    assert len((EXAMPLES / "nets.py").read_text().splitlines()) < 50
    assert blocks("tutorial.md", "yaml")[0] in (EXAMPLES / "study.yaml").read_text()


def test_the_code_on_the_page_about_own_code_works(cli, tmp_path):
    [code, subclass], [study] = blocks("own-code.md", "python"), blocks("own-code.md", "yaml")
    with working_in(tmp_path, {"nets.py": (EXAMPLES / "nets.py").read_text(), "terms.py": code, "study.yaml": study}):
        outcome = cli("plan", "study.yaml", "--no-timing", "data.size=32x32")
    assert outcome.status == 0, outcome.err
    with working_in(tmp_path, {"refined.py": subclass, "study.yaml": "base: {model.name: refined:Refined}"}):
        outcome = cli("plan", "study.yaml", "--no-timing", "data.size=32x32", "model.width=2", "model.kernel=5")
    assert outcome.status == 0, outcome.err


@pytest.mark.slow
def test_the_tutorial_leads_to_a_table_locally_and_on_a_cluster(shared, cluster, tmp_path):
    """Two blocks are stood in for: the installation, and the head, which must have free ports and be ours to end."""
    install, *steps = blocks("tutorial.md", "sh")
    assert "pip install" in install
    [head] = [index for index, step in enumerate(steps) if "ray start --head" in step]
    home, data = tmp_path / "home", shared / "data/fs2k-sample"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    (home / "faces").symlink_to(data)
    shutil.copytree(EXAMPLES, home / "sketchlab/examples")
    cluster.env["HOME"] = str(home)
    cluster.spawn(["bash", "-exc", "".join(steps[:head])], cwd=home).ends()
    cluster.start_head(2, jobs=True, cwd=home)
    cluster.spawn(["bash", "-exc", "".join(steps[head + 1 :])], cwd=home / "my-study").ends()

    for out in ("sketchlab-runs", "cluster-runs"):
        rows, by_set = (
            list(csv.DictReader((home / out / "example" / name).read_text().splitlines()))
            for name in ("table.csv", "table-by-set.csv")
        )
        assert [row["variant"] for row in rows] == ["base", "no skip", "no blocks", "untouched photo"]
        assert all(row["seeds"] == "3" and float(row["gain"]) > 0 for row in rows[:3])
        assert all(row["verdict"] for row in rows[1:3])
        assert {row["set"] for row in by_set} == {"style0", "style1", "style2"}
    assert (home / "my-study/first.yaml").exists()
    assert len(list((home / "my-study/drawn").glob("*.png"))) == len(list((data / "photo/photo1").iterdir()))


def test_the_example_on_scoring_from_python_works():
    [code], noise = blocks("metrics.md", "python"), np.random.default_rng(0)
    *steps, last = code.replace("inception_v3.tv_in1k", "resnet18.a1_in1k").replace("cuda", "cpu").splitlines()
    names = {"pairs": list(noise.integers(0, 256, (2, 2, 32, 32, 1), np.uint8))}
    exec("\n".join(steps), names)
    assert list(eval(last, names)) == ["scoot", "fsim", "fid"]
