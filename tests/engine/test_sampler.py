import itertools
import math

import pytest
from scipy.stats import binomtest

from sketchlab.config.load import load_study
from sketchlab.config.resolve import resolve
from sketchlab.engine.pruning import due_promotion, should_prune
from sketchlab.engine.sampler import Sampler
from sketchlab.record.events import Ended, Evaluation, Proposed
from sketchlab.record.state import Run, Scored

ENTRIES = itertools.count()


def trial(number, searched, gains, status="finished", epochs=None):
    fields = {"run": str(number), "number": number, "searched": searched}
    run = Run(Proposed.model_construct(**fields, settings={"train.epochs": epochs or len(gains)}))
    for epoch, gain in enumerate(gains, 1):
        run.validations[epoch] = Scored(epoch, Evaluation.model_construct(scores={"gain": gain}, gains={}), 0, 0)
        run.losses[epoch], run.arrivals[epoch] = {}, next(ENTRIES)
    run.ended = Ended(run=run.id, status=status) if status else None
    return run


def search(space, score, count, base=None):
    base = {"model.name": "cagan", "model.width": 1, "data.size": 16} | (base or {})
    spec = load_study({"name": "s", "base": base, "search": {"trials": count, "space": space}}).bases["base"].search
    sampler, trials = Sampler(spec, lambda searched: resolve(base | searched).dotted()), []
    while len(trials) < count and (searched := sampler.propose(trials)) is not None:
        gain = score(searched)
        trials.append(trial(len(trials) + 1, searched, [gain], "diverged" if math.isnan(gain) else "finished"))
    return sampler, trials


def test_the_search_closes_in_on_the_best_and_knows_which_key_matters():
    space = {"train.lr": {"log": [1e-6, 1]}, "loss.alpha": {"range": [0, 1]}}
    near = 0
    for seed in range(3):
        sampler, trials = search(space, lambda keys: -abs(math.log10(keys["train.lr"]) + 2), 40, {"train.seed": seed})
        assert trials[0].proposal.searched == {"train.lr": 2e-4, "loss.alpha": 0.7}
        assert sampler.importance(trials)["train.lr"] > 0.6
        near += sum(run.score > -0.5 for run in trials[20:])  # a sixth of the range
    assert binomtest(near, 60, 1 / 6, alternative="greater").pvalue < 0.001


def test_the_search_learns_to_avoid_divergence():
    def score(keys):
        return math.nan if keys["train.lr"] > 1e-4 else 1  # in two thirds of the range

    late = [search({"train.lr": {"log": [1e-6, 1]}}, score, 30, {"train.seed": seed})[1][15:] for seed in range(3)]
    diverged = sum(run.status == "diverged" for trials in late for run in trials)
    assert binomtest(diverged, 45, 2 / 3, alternative="less").pvalue < 0.001


def test_a_conditional_key_is_drawn_only_when_it_acts():
    space = {
        "loss.alpha": {"range": [0, 1], "when": {"loss.pixel": "compositional"}},
        "loss.pixel": {"choice": ["l1", "compositional"]},
        "model.width": {"log": [1, 8]},
    }
    sampler, trials = search(space, lambda keys: keys["model.width"], 16)
    drawn = [run.proposal.searched for run in trials]
    assert {(keys["loss.pixel"], "loss.alpha" in keys) for keys in drawn} == {("l1", False), ("compositional", True)}
    assert all(type(keys["model.width"]) is int for keys in drawn)
    assert set(sampler.importance(trials)) >= {"model.width", "loss.pixel"}


def test_a_finite_space_is_tried_once_even_if_the_base_is_outside_it():
    _, trials = search({"model.regions": {"choice": [[3], [4], [3, 4]]}}, lambda keys: 1, 10, {"model.name": "panet"})
    assert sorted(run.proposal.searched["model.regions"] for run in trials) == [[3], [3, 4], [4]]


def test_a_trial_is_pruned_only_at_a_rung_and_below_the_median():
    rivals = [trial(number, {}, [level] * 8) for number, level in ((1, 1.0), (2, 1.2), (3, 1.4))]

    def pruned(gains, number=4, others=rivals):
        run = trial(number, {}, gains, status=None, epochs=8)
        later = [trial(9, {}, [9] * 8) for _ in range(9)]  # these reach each rung after it, and do not count
        return should_prune(run, len(gains), [*others, run, *later])

    assert [pruned([1.1] * epochs) for epochs in range(2, 9)] == [True, False, True, False, False, False, False]
    assert not pruned([1.3, 0.1])  # its best so far counts
    assert pruned([math.nan, math.nan])
    assert not pruned([0.1, 0.1], number=1)
    assert not pruned([0.1, 0.1], others=rivals[:1])


def test_one_trial_in_six_passes_the_screening_whenever_it_came():
    trials = []

    def screened_out(gain):
        trials.append(run := trial(len(trials) + 1, {}, [gain], status=None, epochs=25))
        if should_prune(run, 1, trials):
            run.ended = Ended(run=run.id, status="pruned")
        return run.settled

    def promoted(finalists=0):
        if run := due_promotion(trials, finalists):
            run.ended, run.promoted = None, True
            assert not should_prune(run, 1, trials)
        return run and run.proposal.number

    assert all(map(screened_out, [0.1, 0.5, 0.9, 0.4, math.nan]))
    assert promoted() is None
    assert screened_out(0.8)
    assert [promoted(), promoted()] == [3, None]
    assert not screened_out(1.0)
    assert [promoted(3), promoted(3), promoted(3)] == [6, 1, None]  # the third best, then the base


@pytest.mark.parametrize(("epochs", "screened"), [(4, False), (5, True)])
def test_a_trial_is_screened_only_if_starting_it_again_is_cheap(epochs, screened):
    first = trial(1, {}, [1], status=None, epochs=epochs)
    assert should_prune(first, 1, [first]) == screened
