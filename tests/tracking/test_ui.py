import re
import socket
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
from selenium.webdriver.support.wait import WebDriverWait

from browser import chromium
from studies import TINY, run_without_ray

STUDY = {
    "name": "tiny",
    "base": TINY | {"eval.metrics": ["scoot", "fsim", "fid"], "eval.fid_network": "timm/resnet18.a1_in1k"},
    "search": {"trials": 3, "space": {"train.lr": {"log": [1e-5, 1e-2]}}, "confirm": {"top": 1}},
}


def test_a_folder_without_studies_is_refused(cli, tmp_path):
    (tmp_path / "file").touch()
    for out in (tmp_path, tmp_path / "missing", tmp_path / "file"):
        outcome = cli("ui", "--out", out)
        assert outcome.status == 2
        assert f"There is no study in {out}" in outcome.err


@pytest.mark.slow
def test_a_busy_port_and_a_damaged_store_are_refused(cli, lab):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        outcome = cli("ui", "--out", lab.out, "--port", busy.getsockname()[1])
    assert (outcome.status, "is in use" in outcome.err) == (2, True)

    (lab.out.local / "mlflow.db").write_text("not a database " * 100)
    outcome = cli("ui", "--out", lab.out, "--port", 0)
    assert (outcome.status, "delete it" in outcome.err) == (2, True)


def shown_metrics(browser, runs):
    """The comparison page's grid of metrics, whose text is the names and then the values, row by row."""
    text = browser.find_element("tag name", "body").text
    grid = re.search(r"Metrics\nShow diff only\n((?:\w+/\S+\n)+)((?:[-\d.e]+\n)+)", text)
    if grid:
        values = [float(value) for value in grid[2].split()]
        return {name: values[row * runs :][:runs] for row, name in enumerate(grid[1].split())}
    return None


@pytest.mark.slow
def test_the_comparison_page_shows_every_trial_with_its_scores(bare_lab):
    trials = {run.title: run for run in run_without_ray(STUDY, bare_lab.out.path).state.active()}
    command = [sys.executable, "-c", "from sketchlab.cli.app import main; main()", "ui", "--port", "0", "--out"]
    with subprocess.Popen([*command, bare_lab.out.path], stdout=subprocess.PIPE, text=True) as ui:
        try:
            links = {}
            for line in ui.stdout:
                links |= dict(re.findall(r"(runs|compare|at):? +(http\S+)", line))
                if "at" in links:
                    break
            with chromium(1800, 1000) as browser:
                browser.get(links["compare"])
                metrics = WebDriverWait(browser, 60).until(lambda _: shown_metrics(browser, len(trials)))
                names = [cell.text for cell in browser.find_elements("xpath", "//tr[th='Run Name:']/td")]
                axes = WebDriverWait(browser, 30).until(lambda _: browser.find_elements("css selector", ".axis-title"))
                assert {"train.lr", "best/gain"} <= {axis.get_attribute("textContent") for axis in axes}

                browser.get(links["runs"])
                WebDriverWait(browser, 30).until(lambda _: browser.find_elements("xpath", "//*[text()='best/scoot']"))
                assert "Judges" not in browser.find_element("tag name", "body").text  # of the GenAI view

            assert sorted(names) == sorted(trials)
            for metric in ("scoot", "fsim", "fid"):
                recorded = [trials[name].best.scores[metric] for name in names]
                assert metrics[f"best/{metric}"] == pytest.approx(recorded, rel=1e-3, abs=6e-4)
            with pytest.raises(urllib.error.HTTPError, match="404"):  # MLflow's assistant is switched off
                urllib.request.urlopen(f"{links['at']}/ajax-api/3.0/mlflow/assistant/config")
            with pytest.raises(urllib.error.HTTPError, match="403"):
                urllib.request.urlopen(urllib.request.Request(links["at"], headers={"Host": "example.org"}))
        finally:
            ui.terminate()
        assert ui.wait(10) == 0
    with pytest.raises(urllib.error.URLError):
        urllib.request.urlopen(links["at"])
