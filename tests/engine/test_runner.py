"""Whole studies on the real study runner and training loop. Ray's part is in test_on_ray."""

import shutil
from itertools import islice

import numpy as np
import pytest
import torch

from pairs import write_pairs
from sketchlab.analysis.ablation import tables
from sketchlab.analysis.progress import is_finished, present_segment, seconds_left
from sketchlab.analysis.search import best_run, confirmations, ranked_trials
from sketchlab.analysis.verdicts import Verdict
from sketchlab.config.load import load_study
from sketchlab.data.dataset import prepare
from sketchlab.engine.runner import StudyRunner
from sketchlab.errors import UserError
from sketchlab.images import encode_png
from sketchlab.preflight.setup import set_up
from sketchlab.preflight.stale import Review, declare
from sketchlab.record.events import Allocation, Ended
from sketchlab.record.journal import writing
from sketchlab.storage import Folder
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.loop import execute
from studies import TINY, outcomes, run_without_ray

LEARNS = TINY | {"train.lr": 3e-3, "loss.lambda": 100, "data.fit": "resize"}
SEARCH = {"trials": 4, "space": {"train.lr": {"log": [1e-4, 1e-2]}}, "confirm": {"top": 2, "seeds": 1}}
ABLATION = {"seeds": 2, "variants": {"l2": {"loss.pixel": "l2"}}}
STUDY = {"name": "s", "base": LEARNS | {"train.checkpoint_seconds": 0}, "search": SEARCH, "ablation": ABLATION}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return run_without_ray(STUDY, tmp_path_factory.mktemp("out"))


@pytest.fixture
def out(finished, tmp_path):
    """A copy of the finished study."""
    shutil.copytree(finished.folder.local, tmp_path / "s")
    return tmp_path


def test_a_search_starts_from_the_base_and_its_winner_is_confirmed_then_ablated(finished):
    state = finished.state
    assert state.runs_of("base", "base", "search")[0].proposal.searched == {"train.lr": 3e-3}
    chosen = state.winners["base", "base"]
    winner = state.runs[chosen.run]
    [repeat] = confirmations(state, winner)
    assert chosen.score == repeat.score == max(run.score for run in state.runs_of("base", "base", "confirm"))
    ablated = [run for run in state.active() if run.proposal.phase == "ablation"]
    assert {run.proposal.settings["train.lr"] for run in ablated} == {winner.proposal.searched["train.lr"]}
    assert [(run.proposal.variant, run.seed) for run in ablated] == [("base", 1), ("l2", 1), ("base", 2), ("l2", 2)]
    assert {run.seed for run in state.active() if run not in ablated} == {0, 1001}


def test_only_the_winner_and_the_ablation_open_the_test_set_and_no_checkpoint_is_left(finished):
    state = finished.state
    tested = {run.id for run in state.active() if run.test}
    assert tested == {
        state.winners["base", "base"].run,
        *(r.id for r in state.active() if r.proposal.phase == "ablation"),
    }
    entries = [path.read_text() for path in finished.folder.local.glob("record/*.json")]
    assert sum('"split":"test"' in entry for entry in entries) == len(tested)
    assert not list(finished.folder.local.glob("runs/*/checkpoint*"))


@pytest.mark.slow
def test_a_study_broken_off_again_and_again_equals_an_undisturbed_one(finished, tmp_path):
    for messages in [2, 1, 3, 2, 4, 5, 3, 2, 4, 3, 5, 3, 1]:
        run_without_ray(STUDY, tmp_path, messages=messages)
    assert outcomes(run_without_ray(STUDY, tmp_path)) == outcomes(finished)


def test_a_finished_study_runs_nothing_again(finished, out):
    assert run_without_ray(STUDY, out).length == finished.length + 1  # the declaration


def test_more_seeds_or_a_new_variant_run_only_what_is_missing(finished, out):
    more = {"ablation.seeds": 3, "ablation.variants.weak": {"loss.lambda": 1}}
    added = run_without_ray(STUDY, out, more).state.active()[len(finished.state.runs) :]
    assert sorted((run.proposal.variant, run.seed) for run in added) == [
        ("base", 3),
        ("l2", 3),
        *(("weak", seed) for seed in (1, 2, 3)),
    ]


def test_a_renamed_variant_keeps_its_runs(finished, out):
    state = run_without_ray(STUDY, out, {"ablation.variants": {"squared": {"loss.pixel": "l2"}}}).state
    assert state.gpu_hours == finished.state.gpu_hours
    assert [(row.name, len(row.runs)) for row in tables(state)[0].rows] == [("base", 2), ("squared", 2)]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model.width": 5}, "model.width was 4 and is now 5"),
        ({"train.batch": 8}, "workers x batch was 16 and is now 8"),
        ({"data.val": 0.3}, "data.val was 0.15"),
        ({"objective": "fsim"}, "objective was gain"),
        ({"search.trials": 5}, "the search was changed after its winner was named"),
        (
            {"ablation.variants.l2": {"loss.pixel": "l2", "loss.lambda": 5}},
            "2 runs: loss.lambda was 100.0 and is now 5.0",
        ),
    ],
)
def test_stale_work_is_refused_with_the_reason(out, changes, reason):
    before = sorted(out.glob("s/record/*"))
    with pytest.raises(UserError, match=f"(?s){reason}.*--rerun"):
        run_without_ray(STUDY, out, changes)
    assert sorted(out.glob("s/record/*")) == before


def test_a_rerun_never_mixes_old_and_new_and_the_old_is_not_lost(finished, out):
    changed = run_without_ray(STUDY, out, {"model.width": 5}, rerun=True).state
    assert {run.proposal.settings["model.width"] for run in changed.active()} == {5}
    back = run_without_ray(STUDY, out, rerun=True)
    assert outcomes(back) == outcomes(finished)
    assert back.state.gpu_hours == changed.gpu_hours


def test_a_diverged_trial_is_recorded_is_never_the_best_and_stops_nothing(tmp_path):
    search = {"trials": 9, "space": {"train.lr": {"choice": [1e30, 1e-3]}}}
    state = run_without_ray(STUDY, tmp_path, {"search": search, "train.lr": 1e30}).state
    assert [run.status for run in state.runs_of("base", "base", "search")] == [
        "diverged",
        "finished",
    ]  # the space is spent
    assert best_run(state, "base").proposal.settings["train.lr"] == 1e-3
    assert [len(row.runs) for row in tables(state)[0].rows] == [2, 2]


def test_diverged_seeds_are_counted(tmp_path):
    document = {"name": "s", "base": TINY, "ablation": {"seeds": 3, "variants": {"wild": {"train.lr": 1e30}}}}
    _, wild = tables(run_without_ray(document, tmp_path).state)[0].rows
    assert (wild.lost, wild.comparison.pairs) == ({"diverged": 3}, 0)


def test_a_weak_trial_is_stopped_early(tmp_path):
    search = {"trials": 7, "space": {"train.lr": {"log": [1e-6, 1e-2]}}, "confirm": {"top": 1}}
    state = run_without_ray({"name": "s", "base": LEARNS, "search": search}, tmp_path, {"train.epochs": 4}).state
    trials = state.runs_of("base", "base", "search")
    pruned = [run for run in trials if run.status == "pruned"]
    assert pruned
    for run in pruned:
        rivals = [t.validations[run.epoch].scores["gain"] for t in trials[: trials.index(run)] if t.epoch >= run.epoch]
        assert run.epoch <= 2
        assert run.score < max(rivals)


@pytest.mark.slow
def test_screened_trials_are_promoted_also_across_a_crash(tmp_path):
    search = {"trials": 7, "space": {"train.lr": {"log": [1e-6, 1e-2]}}, "confirm": {"top": 1}}
    base = LEARNS | {"train.lr": 1e-6, "train.epochs": 5, "train.batch": 64, "train.checkpoint_seconds": 0}
    study = {"name": "s", "base": base | {"model.width": 2}, "search": search}
    calm = run_without_ray(study, tmp_path / "calm")
    first, *others = calm.state.runs_of("base", "base", "search")
    assert (first.status, first.promoted, first.epoch) == ("finished", True, 5)  # the base, however weak
    leader = max(others, key=lambda run: run.validations[1].scores["gain"])
    assert leader.epoch > 1
    assert sum(run.status == "pruned" and run.epoch == 1 for run in others) >= 4
    assert is_finished(calm.state)

    for _ in range(20):
        record = run_without_ray(study, tmp_path / "crashed", messages=3)
    assert outcomes(record) == outcomes(calm)


def test_progress_hears_of_epochs_that_the_record_does_not(tmp_path):
    setup = set_up(load_study({"name": "s", "base": LEARNS | {"train.epochs": 4, "eval.every": 2}}), None)
    with writing(Folder.at(tmp_path)) as record:
        declare(setup, record, Review())
        runner = StudyRunner(setup, record)
        shown = []
        for message in islice(execute(runner.next_task(), ProcessGroup(torch.device("cpu"))), 3):
            runner.observe(message)
            shown.append(runner.progress().done)
    assert shown == [0.25, 0.5, 0.75]


def test_a_search_at_a_smaller_scale_only_chooses_settings(tmp_path):
    small = {"model.width": 2, "data.size": "16x16", "eval.size": "16x16", "train.epochs": 1}
    study = {"name": "s", "base": LEARNS, "search": SEARCH | {"scale": small}}
    begun = run_without_ray(study, tmp_path, messages=6).state
    assert ranked_trials(begun, "base", "base")
    assert (best_run(begun, "base"), seconds_left(begun)) == (None, None)
    assert (present_segment(begun).name, present_segment(begun).expected) == ("the search", 4 + 2)
    state = run_without_ray(study, tmp_path).state
    assert (present_segment(state).name, present_segment(state).expected) == ("", 1)
    *trials, final = state.active()
    assert len(trials) == 6
    assert all(small.items() <= run.proposal.settings.items() and run.test is None for run in trials)
    assert {key: final.proposal.settings[key] for key in small} == {key: LEARNS[key] for key in small}
    assert final.proposal.searched == state.runs[state.winners["base", "base"].run].proposal.searched
    assert final.test
    assert best_run(state, "base") is final
    assert is_finished(state)

    # A longer final run repeats no trial, and another scale repeats them all.
    assert len(run_without_ray(study, tmp_path, {"train.epochs": 3}, rerun=True).state.runs) == 8
    with pytest.raises(UserError, match=r"7 runs: model\.width was 2 and is now 3"):
        run_without_ray(study, tmp_path, {"train.epochs": 3, "search.scale.model.width": 3})


def test_a_base_with_recorded_work_is_not_given_up_unasked(tmp_path):
    study = {"name": "s", "base": TINY | {"train.epochs": 1}, "bases": {"a": {}, "b": {"loss.pixel": "l2"}}}
    run_without_ray(study, tmp_path, {"bases": "a"})
    assert len(run_without_ray(study, tmp_path).state.runs) == 2
    with pytest.raises(UserError, match="1 run: their base 'b' is left out"):
        run_without_ray(study, tmp_path, {"bases": "a"})
    with pytest.raises(UserError, match="1 run: their base 'b' is left out"):
        run_without_ray(study | {"bases": {"a": {}, "c": {"loss.lambda": 1}}}, tmp_path)
    renamed = run_without_ray(study | {"bases": {"a": {}, "c": study["bases"]["b"]}}, tmp_path).state
    assert [run.proposal.base for run in renamed.runs.values()] == ["a", "c"]


def test_a_renamed_base_goes_on_from_its_checkpoints(tmp_path):
    study = {"name": "s", "base": STUDY["base"] | {"train.epochs": 3}}
    begun = run_without_ray(study, tmp_path, messages=2)
    renamed = run_without_ray(study | {"bases": {"first": {}}}, tmp_path)
    [run] = renamed.state.runs.values()
    assert (run.proposal.base, run.status) == ("first", "finished")
    assert run.validations[1].entry <= begun.length


def test_a_renamed_base_keeps_a_search_that_would_now_go_another_way(finished, out):
    with writing(Folder.at(out) / "s") as record:
        record.append(record.state.declared.model_copy(update={"allocation": Allocation(concurrency=2)}))
    renamed = run_without_ray(STUDY | {"bases": {"first": {}}}, out)
    assert renamed.length == finished.length + 2  # the two declarations
    assert renamed.state.winners["first", "base"].run == finished.state.winners["base", "base"].run


@pytest.mark.parametrize("name", ["a", "renamed"])
def test_new_test_pairs_do_not_retrain_discarded_generators_unasked(tmp_path, name):
    study = {"name": "s", "base": TINY, "ablation": {"seeds": 2}, "keep": "best"}
    run_without_ray(study | {"bases": {"a": {}}}, tmp_path, data=write_pairs(tmp_path / "two"))
    with pytest.raises(UserError, match="1 run: the test pairs changed"):
        run_without_ray(study | {"bases": {name: {}}}, tmp_path, data=write_pairs(tmp_path / "three", test=3))


def test_a_new_name_does_not_hide_stale_work(out):
    with pytest.raises(UserError, match="10 runs: their base 'base' is left out, or renamed and changed"):
        run_without_ray(STUDY | {"bases": {"first": {}}, "objective": "fsim"}, out)
    with pytest.raises(UserError, match=r"2 runs: loss\.lambda was 100"):
        run_without_ray(
            STUDY | {"bases": {"first": {}}}, out, {"ablation.variants.l2": {"loss.pixel": "l2", "loss.lambda": 5}}
        )


def test_a_variant_that_equals_the_winner_is_not_run(tmp_path):
    search = {"trials": 2, "space": {"train.lr": {"choice": [1e30, 1e-3]}}}
    variants = {"calm": {"train.lr": 1e-3}, "l2": {"loss.pixel": "l2"}}
    state = run_without_ray(STUDY, tmp_path, {"search": search, "ablation.variants": variants}).state
    assert [(row.same_as, len(row.runs)) for row in tables(state)[0].rows] == [(None, 2), ("base", 0), (None, 2)]


def test_a_retuned_variant_gets_as_many_trials_and_starts_from_its_own_winner(tmp_path):
    state = run_without_ray(
        STUDY, tmp_path, {"ablation.retune": True, "ablation.seeds": 1, "search.confirm.top": 1}
    ).state
    for row in ("base", "l2"):
        assert len(state.runs_of("base", row, "search")) == 4
        [run] = state.runs_of("base", row, "ablation")
        assert run.proposal.searched == state.runs[state.winners["base", row].run].proposal.searched
    assert {run.proposal.settings["loss.pixel"] for run in state.runs_of("base", "l2", "search")} == {"l2"}


def test_the_budget_stops_a_study_and_a_larger_one_finishes_it(finished, tmp_path):
    budget = finished.state.gpu_hours / 4
    state = run_without_ray(STUDY, tmp_path, {"budget.gpu_hours": budget}).state
    assert budget <= state.gpu_hours
    assert [run.status for run in state.active()][-1] == "stopped"
    assert len(state.runs) < len(finished.state.runs)
    assert outcomes(run_without_ray(STUDY, tmp_path)) == outcomes(finished)


@pytest.mark.slow
def test_a_planted_effect_is_found_and_a_tiny_change_is_not(tmp_path):
    variants = {"slow": {"train.lr": 3e-5}, "all but equal": {"train.lr": 3.00003e-3}}
    base = LEARNS | {"model.width": 8, "train.batch": 4, "train.epochs": 6, "eval.every": 6}
    document = {"name": "s", "base": base, "ablation": {"seeds": {"min": 4, "max": 8}, "variants": variants}}
    base_row, slow, equal = tables(run_without_ray(document, tmp_path).state)[0].rows
    assert slow.comparison.verdict is Verdict.WORSE
    assert equal.comparison.verdict in (Verdict.SAME, Verdict.UNDECIDED)
    # Seeds went only where they were needed.
    assert len(slow.runs) < 8
    assert len(base_row.runs) == max(len(slow.runs), len(equal.runs))
    assert len(equal.runs) == 8 or equal.comparison.verdict is Verdict.SAME or equal.comparison.is_futile


@pytest.mark.slow
def test_noise_for_test_sketches_changes_no_choice(tmp_path):
    faces, noise = prepare(None), np.random.default_rng(0)
    for name in ("clean", "noisy"):
        for split in ("train", "test"):
            for kind, read in (("photos", faces.photo), ("sketches", faces.sketch)):
                (tmp_path / name / split / kind).mkdir(parents=True)
                for row in faces.rows(split):
                    image = read(row)
                    if (name, split, kind) == ("noisy", "test", "sketches"):
                        image = noise.integers(0, 256, image.shape, np.uint8)
                    (tmp_path / name / split / kind / f"{row}.png").write_bytes(encode_png(image))
    clean, noisy = (
        run_without_ray(STUDY, tmp_path / f"{name}-out", {"keep": "all"}, data=tmp_path / name)
        for name in ("clean", "noisy")
    )
    assert outcomes(clean, test=False) == outcomes(noisy, test=False)
    assert outcomes(clean) != outcomes(noisy)
    kept = [r.run_folder(best_run(r.state, "base").id).read("generator.safetensors") for r in (clean, noisy)]
    assert kept[0] == kept[1]

    # And a changed test set is scored anew, with nothing trained again.
    rescored = run_without_ray(STUDY, tmp_path / "clean-out", data=tmp_path / "noisy")
    assert outcomes(rescored) == outcomes(noisy)
    assert len(rescored.state.runs) == len(clean.state.runs)


def test_a_variant_that_needs_masks_can_be_added_later(finished, out):
    state = run_without_ray(STUDY, out, {"ablation.variants.parts": {"loss.pixel": "compositional"}}).state
    assert len(state.runs) == len(finished.state.runs) + 2


def test_a_base_keeps_its_runs_under_a_new_name(finished, out):
    state = run_without_ray(STUDY | {"bases": {"first": {}}}, out).state
    assert state.gpu_hours == finished.state.gpu_hours
    assert is_finished(state)


def test_every_run_of_an_ablation_keeps_its_generator_and_test_drawings(finished):
    state, runs = finished.state, finished.folder.local / "runs"
    seeds = {run.id for run in state.active() if run.proposal.phase == "ablation"}
    leaders = {run.id for run in ranked_trials(state, "base", "base")[:2]}
    assert {path.parent.name for path in runs.glob("*/generator.safetensors")} == seeds | leaders
    assert {path.parent.name for path in runs.glob("*/*.zip")} == seeds | {state.winners["base", "base"].run}


def test_keep_best_keeps_only_the_generators_that_may_be_wanted_and_fewer_seeds_lose_none(tmp_path):
    out, study = tmp_path, STUDY | {"keep": "best"}
    state = run_without_ray(study, out).state
    rows = [max(state.runs_of("base", row, "ablation"), key=lambda run: run.score) for row in ("base", "l2")]
    kept = {path.parent.name for path in out.glob("s/runs/*/generator.safetensors")}
    assert kept == {run.id for run in (*ranked_trials(state, "base", "base")[:2], *rows)}
    fewer = run_without_ray(study, out, {"ablation.seeds": 1}).state
    assert best_run(fewer, "base").id == best_run(state, "base").id in kept
    assert [len(row.runs) for row in tables(fewer)[0].rows] == [1, 1]


def test_a_run_that_is_needed_no_more_does_not_leave_the_study_unfinished(tmp_path):
    small = {"search.trials": 2, "ablation": None}
    assert run_without_ray(STUDY, tmp_path, small, messages=7).state.active()[-1].proposal.phase == "confirm"
    assert is_finished(run_without_ray(STUDY, tmp_path, small | {"search.confirm.top": 1}).state)


def test_a_variant_that_always_fails_never_blocks_the_rest(tmp_path):
    def job(failing, breaking_off_after=None):
        setup = set_up(load_study({"name": "s", "base": TINY, "ablation": ABLATION | {"seeds": 5}}), None)
        with writing(Folder.at(tmp_path)) as record:
            declare(setup, record, Review())
            runner = StudyRunner(setup, record)
            for task in islice(iter(runner.next_task, None), breaking_off_after):
                failure = [Ended(run=task.run, status="failed", message="out of memory")]
                for message in (
                    failure if task.settings.loss.pixel in failing else execute(task, ProcessGroup(torch.device("cpu")))
                ):
                    runner.observe(message)
        return runner.halted, sum(run.status == "finished" for run in record.state.active())

    assert job({"l1", "l2"}) == ("3 runs in a row failed, and the rest would too", 0)
    assert job({"l2"}, breaking_off_after=6) == (None, 3)
    assert job({"l2"}) == (None, 5)


def test_a_search_over_models_takes_each_models_own_keys_only_under_a_condition(tmp_path):
    space = {"model.name": {"choice": ["cgan", "panet"]}, "model.regions": {"choice": [[2], [3]]}}
    study = {
        "name": "s",
        "base": TINY | {"train.epochs": 1},
        "search": {"trials": 5, "space": space, "confirm": {"top": 1}},
    }
    with pytest.raises(UserError, match=r"model\.regions is a setting of panet, not of cgan"):
        load_study(study, {"model.name": "panet"})
    space["model.regions"]["when"] = {"model.name": "panet"}
    assert len(run_without_ray(study, tmp_path).state.runs) == 3
