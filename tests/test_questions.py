"""Steps, factors, sweeps and pairs, from the study file to verdicts.csv."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from jsonschema import Draft202012Validator

from own_code import working_in
from report.scripted import BASE_GAINS, searched
from sketchlab.analysis.ablation import seeds_wanted
from sketchlab.config.load import load_study
from sketchlab.config.schema import study_schema
from sketchlab.config.yaml_text import parse_overrides
from sketchlab.errors import UserError
from sketchlab.preflight.checks import SwitchChecker
from sketchlab.preflight.setup import set_up
from sketchlab.report import frames
from sketchlab.report.page import study_yaml
from sketchlab.report.views import write_views
from studies import TINY, run_without_ray

MASKS, LOSS, FLIP = {"model.inputs": "both"}, {"loss.pixel": "compositional"}, {"data.flip": True}
MIXED = {
    "seeds": 3,
    "steps": {"with masks": MASKS, "and the loss": LOSS},
    "factors": {"masks": MASKS, "loss": LOSS},
    "sweep": {"loss.lambda": [1, 10, 100]},
    "compare": [["masks + loss", "loss.lambda=100"]],
}


def study(ablation, **more):
    return {"name": "s", "base": TINY, "ablation": ablation} | more


def questions(ablation, overrides=None, **more):
    return load_study(study(ablation, **more), overrides).bases["base"].questions


def test_the_keys_can_be_mixed_and_rows_with_equal_settings_are_one():
    asked = questions(MIXED)
    assert list(asked.rows) == ["base", "with masks", "and the loss", "loss", "loss.lambda=1", "loss.lambda=100"]
    assert asked.rows["and the loss"] == MASKS | LOSS
    assert [(each.kind, each.name, each.weights) for each in asked.comparisons] == [
        ("step", "with masks", {"with masks": 1, "base": -1}),
        ("step", "and the loss", {"and the loss": 1, "with masks": -1}),
        ("factor", "masks", {"with masks": 0.5, "and the loss": 0.5, "base": -0.5, "loss": -0.5}),
        ("factor", "loss", {"loss": 0.5, "and the loss": 0.5, "base": -0.5, "with masks": -0.5}),
        ("interaction", "masks × loss", {"and the loss": 1, "with masks": -1, "loss": -1, "base": 1}),
        ("sweep", "loss.lambda=1", {"loss.lambda=1": 1, "base": -1}),
        ("sweep", "loss.lambda=100", {"loss.lambda=100": 1, "base": -1}),
        ("pair", "masks + loss vs loss.lambda=100", {"and the loss": 1, "loss.lambda=100": -1}),
    ]
    assert asked.sweeps == {"loss.lambda": [(1, "loss.lambda=1"), (10, "base"), (100, "loss.lambda=100")]}


def test_a_factorial_recovers_planted_effects_from_every_row():
    asked = questions({"factors": {"a": MASKS, "b": LOSS, "c": FLIP}})
    score = {
        row: ("a" in (has := row.split(" + "))) * (1 + 0.5 * ("b" in has)) - 2 * ("c" in has) for row in asked.rows
    }
    found = {each.name: sum(weight * score[row] for row, weight in each.weights.items()) for each in asked.comparisons}
    assert found == {"a": 1.25, "b": 0.25, "c": -2, "a × b": 0.5, "a × c": 0, "b × c": 0}
    assert all(len(each.weights) == 8 for each in asked.comparisons)


def test_rows_are_not_one_if_a_search_or_another_models_defaults_can_part_them():
    search = {"trials": 2, "space": {"loss.lambda": {"log": [1, 100]}}}
    assert "loss.lambda=10" in questions({"sweep": {"loss.lambda": [10]}}, search=search).rows
    variants = {"a": {"model.name": "cagan"}, "b": {"model.name": "cagan", "loss.pixel": "l1"}}
    assert list(questions({"variants": variants}).rows) == ["base", "a", "b"]


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("sweep: {train: {lr: [1e-4, 0.001]}}", []),
        ("sweep: {train.lr: [1.0e-4, 1e-3]}", []),
        ("sweep: {train: {lr: [5]}}", ["ablation.sweep.train.lr=[1e-4,1e-3]"]),
    ],
)
def test_a_sweep_is_the_same_however_it_is_typed(tmp_path, text, arguments):
    (path := tmp_path / "s.yaml").write_text(f"ablation: {{{text}}}")
    rows = load_study(path, parse_overrides(arguments)).bases["base"].rows
    assert rows == {"base": {}, "train.lr=0.0001": {"train.lr": 1e-4}, "train.lr=0.001": {"train.lr": 1e-3}}
    Draft202012Validator(study_schema()).validate(yaml.safe_load(path.read_text()))


def test_rows_whose_names_look_like_numbers_or_switches_can_be_compared(tmp_path):
    text = "ablation: {variants: {1.10: {train.lr: 1}, no: {train.lr: 2}}, compare: [[1.10, no]]}"
    (path := tmp_path / "s.yaml").write_text(text)
    assert load_study(path).bases["base"].questions.comparisons[-1].weights == {"1.10": 1, "no": -1}


@pytest.mark.parametrize(
    ("ablation", "message"),
    [
        ({"steps": {"a": MASKS, "b": MASKS}}, "The step 'b' trains exactly like 'a'"),
        ({"steps": {"a": MASKS, "b": {"loss.alpha": 0.1}}}, "The step 'b' trains exactly like 'a': loss.alpha=0.1"),
        ({"steps": {"base": MASKS}}, "In the step 'base': that name belongs"),
        ({"steps": {"a": {"eval.every": 3}}}, "In the step 'a': eval.every decides how runs are compared"),
        ({"factors": {"a": MASKS, "b": {"loss.alpha": 0.1}}}, "The factor 'b' trains exactly like the base"),
        ({"factors": {"a": {"train.lr": 1}, "b": {"train.lr": 2}}}, "'a' and 'b' both set train.lr"),
        ({"factors": {str(n): {"train.lr": n} for n in range(6)}}, "at most 5"),
        ({"factors": {"a": {"model.inputs": "masks"}, "b": {"model.stages": 2}}}, r"'a \+ b'.*Set model.stages=1"),
        ({"variants": {"a": MASKS}, "factors": {"a": LOSS}}, "Two rows with different settings are called 'a'"),
        ({"sweep": {"loss.alpha": [0.1, 0.2]}}, "The sweep 'loss.alpha=0.1' trains exactly like the base"),
        ({"sweep": {"loss.lamda": [1]}}, "In ablation.sweep: loss.lamda is not a setting"),
        ({"sweep": {"loss.lambda": 1}}, "it should be a list"),
        ({"sweep": {"train.seed": [1, 2]}}, "train.seed decides how runs are compared"),
        ({"sweep": {key: list(range(1, 51)) for key in ("loss.lambda", "train.lr")}}, "101 rows, and the limit is 100"),
        ({"variants": {"masks": MASKS}, "compare": [["mask", "base"]]}, "names 'mask', which is no row.*masks"),
        ({"variants": {"a": MASKS}, "compare": [["a", "a"]]}, "The pair 'a vs a' trains exactly like 'a'"),
        ({"variants": {"a": MASKS}, "compare": ["a", "base"]}, r"a list of pairs, as in \[\[a, b\]\]"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(ablation, message):
    with pytest.raises(UserError, match=message):
        SwitchChecker(set_up(load_study(study(ablation)), None)).refuse_those_without_effect()


def test_a_factor_that_acts_only_with_another_is_judged_and_its_idle_row_is_not_trained(tmp_path):
    document = study({"seeds": 1, "factors": {"loss": LOSS, "alpha": {"loss.alpha": 0.1}}})
    SwitchChecker(set_up(load_study(document), None)).refuse_those_without_effect()
    state = run_without_ray(document, tmp_path).state
    assert [run.proposal.variant for run in state.active()] == ["base", "loss", "loss + alpha"]


def test_rows_that_a_searchs_winner_makes_alike_share_their_runs_and_get_no_verdict(tmp_path):
    search = {"trials": 2, "space": {"train.lr": {"choice": [1e-6, 3e-3]}}, "confirm": {"top": 1}}
    document = study({"seeds": 3, "factors": {"slow": {"train.lr": 1e-6}, "flip": FLIP}}, search=search)
    for _ in range(2):
        state = run_without_ray(document, tmp_path).state
        assert state.same_as == {"base": {"slow": "base", "slow + flip": "flip"}}
        assert len(state.runs) == 2 + 2 * 3
    found = {each["comparison"]: each["verdict"] for each in frames.verdicts(state).to_pylist()}
    assert found["slow"] == found["slow × flip"] == "same as base" != found["flip"]


def test_a_row_whose_own_search_has_no_usable_trial_holds_up_no_other(tmp_path):
    variants = {"open": {"loss.lambda": 1}, "wild": {"loss.lambda": 2}}
    script = searched(tmp_path, ablation={"variants": variants, "seeds": {"min": 3, "max": 10}, "retune": True})
    script.seeds("base", BASE_GAINS)
    script.seeds("open", (1.3, 1.33, 1.53))
    assert seeds_wanted(script.record.state, "base")["open"] == 3
    script.run("search", 1, variant="wild", status="diverged")
    assert seeds_wanted(script.record.state, "base")["open"] == 4


def test_a_part_of_gain_that_has_no_ratio_is_refused(tmp_path):
    keys = {"eval.metrics": ["signed:error"], "eval.gain": ["scoot", "error"]}
    code = {"signed.py": "def error(reference, candidate):\n    return -abs(reference.mean() - candidate.mean())"}
    with working_in(tmp_path, code), pytest.raises(UserError, match="but gain takes ratios"):
        set_up(load_study(study({}), keys), None)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    record = run_without_ray(study(MIXED), tmp_path_factory.mktemp("out"))
    write_views(record)
    return record


@pytest.mark.slow
def test_verdicts_follow_from_the_runs_and_wins_from_the_faces(mixed):
    verdicts, folder = pd.read_csv(mixed.folder.local / "verdicts.csv"), mixed.folder.local
    assert list(verdicts)[:9] == [
        "base",
        "comparison",
        "kind",
        "row",
        "against",
        "difference",
        "low",
        "high",
        "verdict",
    ]
    assert sorted(verdicts.kind) == sorted(each.kind for each in questions(MIXED).comparisons)
    runs, faces = (
        pd.read_parquet(folder / "results.parquet").query("split == 'test'"),
        pd.read_parquet(folder / "faces.parquet"),
    )
    assert (len(runs), len(faces)) == (6 * 3, 6 * 3 * 16)
    assert faces.groupby("run").scoot.mean().to_numpy() == pytest.approx(
        runs.set_index("run").scoot.sort_index(), abs=1e-6
    )
    for verdict in verdicts.itertuples():
        weights = json.loads(verdict.weights)
        for column, found in (("gain", verdict.difference), ("plain_gain", verdict.plain_difference)):
            assert (runs[column] * runs.variant.map(weights)).sum() / 3 == pytest.approx(found)
        assert ((faces.gain * faces.variant.map(weights)).groupby(faces.face).sum() > 0).sum() == verdict.wins
        assert verdict.low_over_faces <= verdict.low < verdict.high <= verdict.high_over_faces
    assert (folder / "figures/sweep-base.pdf").exists()
    assert "masks (main effect)" in (folder / "table.md").read_text()


@pytest.mark.slow
def test_the_reports_copy_of_the_study_and_a_new_pair_need_no_training(mixed):
    document, before = yaml.safe_load(study_yaml(mixed.state.study)), list(mixed.state.runs)
    state = run_without_ray(document, mixed.folder.local.parent, {"ablation.compare": [["loss", "masks"]]}).state
    assert [run.id for run in state.active()] == list(state.runs) == before
    assert state.study.bases["base"].comparisons[-1].name == "loss vs masks"


@pytest.mark.slow
def test_plan_gives_the_smallest_effect_and_the_cost_of_halving_it(mixed, cli, tmp_path):
    (path := tmp_path / "s.yaml").write_text(json.dumps(study(MIXED | {"margin": 0})))

    def power(out, *arguments):
        [found] = json.loads(cli("plan", path, "--out", out, "--no-timing", "--json", *arguments).out)["power"]
        return found

    before, after = power(tmp_path), power(mixed.folder.local.parent)
    assert (before["unit"], after["unit"]) == ("SD", "gain")
    assert after["runs_to_halve"] == 6 * (after["seeds_to_halve"] - 3)
    halved = power(mixed.folder.local.parent, f"ablation.seeds.max={after['seeds_to_halve']}")
    assert 0.4 < halved["effect"] / after["effect"] <= 0.5
    gains = np.reshape([run.test.scores["gain"] for run in mixed.state.active()], (3, 6))
    residuals = gains - gains.mean(0) - gains.mean(1, keepdims=True) + gains.mean()
    assert after["effect"] / before["effect"] == pytest.approx(np.sqrt(2 * np.square(residuals).sum() / 10))
    assert (
        "80% chance of finding an effect of 0."
        in cli("plan", path, "--out", mixed.folder.local.parent, "--no-timing").out
    )
