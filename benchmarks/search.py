"""Replays recorded learning curves through sketchlab's sampler and early stopping, and through Tune's stock ones.

    python benchmarks/search.py    # adds what each stopping rule kills

A proposal gets the curve of the nearest recorded setting. A search has arrived once a trial has run to its end whose
best validation is within 1% of the best recorded. Every epoch of every trial until then counts.
"""

import itertools
import json
import math
import statistics
from dataclasses import dataclass
from functools import cache

import numpy as np
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from measure import row
from record_curves import EPOCHS, curves_file, study_of
from sketchlab.analysis.early_stopping import should_prune
from sketchlab.cluster.sampler import Sampler
from sketchlab.config.resolve import resolve
from sketchlab.record.events import Ended, Evaluation, Proposed
from sketchlab.record.state import Run, Scored
from sketchlab.study.spec import BASE

REPEATS = 50
MOST_TRIALS = 200  # a search that has not arrived by then counts with what it spent
STEPS_AN_EPOCH = 75
TITLES = {"cagan": "CA-GAN", "panet": "PANet"}


class Curves:
    def __init__(self, model):
        recorded = [json.loads(line) for line in curves_file(model).read_text().splitlines()]
        self.base, self.epochs = study_of(model).bases[BASE], EPOCHS[model]
        self.space = self.base.search.space
        self.settings = [each["searched"] for each in recorded]
        self.gains = np.array([each["gain"] for each in recorded], float)
        self.best = np.nanmax(self.gains, 1)
        self._places = np.array([self._place(searched) for searched in self.settings])

    def nearest(self, searched):
        return int(np.nansum(np.square(self._places - self._place(searched)), 1).argmin())

    def _place(self, searched):
        """Each range spans 1, and two choices are 1 apart."""
        place = []
        for key, dimension in self.space.items():
            if dimension.choice:
                place += [(searched[key] == choice) / math.sqrt(2) for choice in dimension.choice]
            elif key in searched and dimension.when.items() <= searched.items():
                low, high, at = (math.log(x) if dimension.log else x for x in (*dimension.bounds, searched[key]))
                place.append((at - low) / (high - low))
            else:
                place.append(math.nan)
        return place


class Ours:
    def __init__(self, curves, seed, start):
        given = curves.base.settings | start | {"train.seed": seed}
        self._sampler = Sampler(curves.base.search, "gain", lambda searched: resolve(given | searched).dotted())
        self._settings, self._trials, self._entries = {"train.epochs": curves.epochs}, [], itertools.count()

    def propose(self):
        searched, number = self._sampler.propose(self._trials), len(self._trials) + 1
        fields = {"run": str(number), "number": number, "searched": searched, "settings": self._settings}
        self._trials.append(Run(Proposed.model_construct(**fields)))
        return self._trials[-1], searched

    def goes_on(self, trial, epoch, gain):
        trial.validations[epoch] = Scored(epoch, Evaluation.model_construct(scores={"gain": gain}), 0, 0)
        trial.losses[epoch] = {}
        trial.arrivals[epoch] = trial.last_entry = next(self._entries)
        if epoch == self._settings["train.epochs"]:
            trial.ended = Ended(run=trial.id, status="finished")
        elif should_prune(trial, epoch, self._trials, "gain"):
            trial.ended = Ended(run=trial.id, status="pruned")
        return not trial.ended


@dataclass(frozen=True)
class TuneTrial:
    trial_id: str


class Stock:
    """Tune's own classes with their defaults, told what Tune's controller would tell them."""

    def __init__(self, curves, seed, _start):
        space = {
            key: tune.choice(list(range(len(values.choice))))
            if values.choice
            else (tune.loguniform if values.log else tune.uniform)(*values.bounds)
            for key, values in curves.space.items()
        }
        self._searcher = OptunaSearch(OptunaSearch.convert_search_space(space), "gain", "max", seed=seed)
        self._scheduler = ASHAScheduler(metric="gain", mode="max", max_t=curves.epochs)
        self._space, self._numbers = curves.space, itertools.count()

    def propose(self):
        trial = TuneTrial(str(next(self._numbers)))
        drawn = self._searcher.suggest(trial.trial_id)
        self._scheduler.on_trial_add(None, trial)
        return trial, {k: v.choice[drawn[k]] if v.choice else drawn[k] for k, v in self._space.items()}

    def goes_on(self, trial, epoch, gain):
        result = {"gain": gain, "training_iteration": epoch}
        if going := self._scheduler.on_trial_result(None, trial, result) == ASHAScheduler.CONTINUE:
            self._searcher.on_trial_result(trial.trial_id, result)
        else:
            self._searcher.on_trial_complete(trial.trial_id, result)
        return going


def endings(curves, searcher, at_once, trials):
    """Trials take their epochs in turn. Yields, as each ends: its curve, whether it finished, all epochs so far."""
    running, spent = [], 0
    while running or trials:
        while len(running) < at_once and trials:
            trial, searched = searcher.propose()
            running.append((trial, curves.nearest(searched), 1))
            trials -= 1
        trial, curve, epoch = running.pop(0)
        spent += 1
        if searcher.goes_on(trial, epoch, float(curves.gains[curve, epoch - 1])):
            running.append((trial, curve, epoch + 1))
        else:
            yield curve, epoch == curves.epochs, spent


def epochs_to_arrive(curves, searcher, at_once):
    for curve, finished, spent in endings(curves, searcher, at_once, MOST_TRIALS):  # noqa: B007
        if finished and curves.best[curve] >= 0.99 * curves.best.max():
            break
    return spent


@cache
def mean_steps(curves, kind, at_once, bad_start=False, seeds=range(REPEATS)):
    start = curves.settings[curves.best.argmin()] if bad_start else {}
    return STEPS_AN_EPOCH * statistics.fmean(epochs_to_arrive(curves, kind(curves, s, start), at_once) for s in seeds)


def whole_searches(curves, kind, at_once):
    """Over searches of the study's 40 trials: how often the best one tried was stopped, what that lost, the cost."""
    killed, lost, found, cost = [], [], [], []
    for seed in range(REPEATS):
        ended = list(endings(curves, kind(curves, seed, {}), at_once, curves.base.search.trials))
        tried, kept = (max(curves.best[c] for c, finished, _ in ended if finished or all_) for all_ in (True, False))
        killed.append(kept < tried)
        lost.append(kept < 0.99 * tried)
        found.append(1 - kept / curves.best.max())
        cost.append(ended[-1][2] / curves.epochs)
    return map(statistics.fmean, (killed, lost, found, cost))


def search(_baseline=None, _folder=None):
    for model, title in TITLES.items():
        curves = Curves(model)
        for at_once in (1, 8):
            stock, what = mean_steps(curves, Stock, at_once), f"{title} search, {at_once} at once"
            row(what, stock, mean_steps(curves, Ours, at_once), 2, "steps")
            row("… from the worst setting", stock, mean_steps(curves, Ours, at_once, True), 0.8, "steps")


if __name__ == "__main__":
    print(
        "| search | best trial stopped | at a loss over 1% | short of the best | cost in full runs |",
        "|---" * 5 + "|",
        sep="\n",
    )
    for model, title in TITLES.items():
        for name, kind in (("sketchlab", Ours), ("stock", Stock)):
            killed, lost, found, cost = whole_searches(Curves(model), kind, 1)
            print(f"| {title}, {name} | {killed:.0%} | {lost:.0%} | {found:.2%} | {cost:.1f} |", flush=True)
