"""Replays recorded learning curves through sketchlab's sampler and early stopping, and through Tune's stock ones.

A proposal gets the curve of the nearest recorded setting that its search has not used, so each trial is a run of its
own. A search's cost is all its epochs until it finishes a trial whose best validation is within 1% of the best
recorded. If it uses up the settings first, its cost is all that it spent.
"""

import itertools
import json
import math
import statistics
from dataclasses import dataclass

import numpy as np
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from measure import row
from record_curves import EPOCHS, curves_file, study_of
from sketchlab.config.resolve import resolve
from sketchlab.config.study import BASE
from sketchlab.engine.pruning import should_prune
from sketchlab.engine.sampler import Sampler
from sketchlab.record.events import Ended, Evaluation, Proposed
from sketchlab.record.state import Run, Scored

REPEATS = 50
STEPS_PER_EPOCH = 75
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

    def nearest(self, searched, used):
        distances = np.nansum(np.square(self._places - self._place(searched)), 1)
        distances[used] = math.inf
        return int(distances.argmin())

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
    """The real sampler and stopping rules, told what the study runner would tell them."""

    def __init__(self, curves, seed, start, trials):
        given = resolve(curves.base.settings).dotted() | start | {"train.seed": seed}
        self._sampler = Sampler(curves.base.search.model_copy(update={"trials": trials}), given.__or__)
        self._settings, self._trials, self._entries = {"train.epochs": curves.epochs}, [], itertools.count(1)

    def propose(self):
        match self._sampler.next_trial(self._trials):
            case Run() as trial:
                trial.ended, trial.promoted = None, True
                return trial, trial.proposal.searched
            case dict() as searched:
                number = len(self._trials) + 1
                fields = {"run": str(number), "number": number, "searched": searched, "settings": self._settings}
                self._trials.append(Run(Proposed.model_construct(**fields)))
                return self._trials[-1], searched
        return None

    def report(self, trial, epoch, gain):
        trial.validations[epoch] = Scored(epoch, Evaluation.model_construct(scores={"gain": gain}, gains={}), 0, 0)
        trial.losses[epoch] = {}
        trial.last_entry = next(self._entries)
        trial.arrivals.setdefault(epoch, trial.last_entry)
        if epoch == self._settings["train.epochs"]:
            trial.ended = Ended(run=trial.id, status="finished")
        elif should_prune(trial, epoch, self._trials):
            trial.ended = Ended(run=trial.id, status="pruned")
        return not trial.ended


@dataclass(frozen=True)
class TuneTrial:
    trial_id: str


class Stock:
    """Tune's own classes with their defaults, told what Tune's controller would tell them."""

    def __init__(self, curves, seed, _start, trials):
        space = {
            key: tune.choice(list(range(len(values.choice))))
            if values.choice
            else (tune.loguniform if values.log else tune.uniform)(*values.bounds)
            for key, values in curves.space.items()
        }
        self._searcher = OptunaSearch(OptunaSearch.convert_search_space(space), "gain", "max", seed=seed)
        self._scheduler = ASHAScheduler(metric="gain", mode="max", max_t=curves.epochs)
        self._space, self._numbers = curves.space, iter(range(trials))

    def propose(self):
        if (number := next(self._numbers, None)) is None:
            return None
        trial = TuneTrial(str(number))
        drawn = self._searcher.suggest(trial.trial_id)
        self._scheduler.on_trial_add(None, trial)
        return trial, {k: v.choice[drawn[k]] if v.choice else drawn[k] for k, v in self._space.items()}

    def report(self, trial, epoch, gain):
        result = {"gain": gain, "training_iteration": epoch}
        if going := self._scheduler.on_trial_result(None, trial, result) == ASHAScheduler.CONTINUE:
            self._searcher.on_trial_result(trial.trial_id, result)
        else:
            self._searcher.on_trial_complete(trial.trial_id, result)
        return going


def endings(curves, searcher, at_once):
    """Trials take their epochs in turn. Yields, as each ends: its curve, whether it finished, all epochs so far."""
    running, used, spent = [], {}, 0
    while True:
        while len(running) < at_once and (proposal := searcher.propose()):
            trial, searched = proposal
            if trial not in used:
                used[trial] = curves.nearest(searched, list(used.values()))
            running.append((trial, 1))  # a promoted trial pays for its first epochs again
        if not running:
            return
        trial, epoch = running.pop(0)
        spent += 1
        if searcher.report(trial, epoch, float(curves.gains[used[trial], epoch - 1])):
            running.append((trial, epoch + 1))
        else:
            yield used[trial], epoch == curves.epochs, spent


def epochs_to_target(curves, searcher, at_once):
    for curve, finished, spent in endings(curves, searcher, at_once):  # noqa: B007
        if finished and curves.best[curve] >= 0.99 * curves.best.max():
            break
    return spent


def mean_steps(curves, kind, at_once, start=None):
    searches = (kind(curves, seed, start or {}, len(curves.settings)) for seed in range(REPEATS))
    return STEPS_PER_EPOCH * statistics.fmean(epochs_to_target(curves, each, at_once) for each in searches)


def search(_baseline, _folder):
    for model, title in TITLES.items():
        curves = Curves(model)
        for at_once in (1, 4):
            stock, worst = mean_steps(curves, Stock, at_once), curves.settings[curves.best.argmin()]
            row(f"{title} search, {at_once} at once", stock, mean_steps(curves, Ours, at_once), 2, "steps")
            row("… starting from the worst setting", stock, mean_steps(curves, Ours, at_once, worst), 0.8, "steps")


def early_stopping(_baseline, _folder):
    """What whole searches of the shipped studies' 40 trials lose by stopping trials, and what they cost."""
    print("\n| search | best trial stopped | at a loss over 1% | short of the best setting | cost in full runs |")
    print("|---|---|---|---|---|")
    for (model, title), kind in itertools.product(TITLES.items(), (Ours, Stock)):
        curves, outcomes = Curves(model), []
        for seed in range(REPEATS):
            ended = list(endings(curves, kind(curves, seed, {}, curves.base.search.trials), 1))
            tried = max(curves.best[curve] for curve, _, _ in ended)
            kept = max(curves.best[curve] for curve, finished, _ in ended if finished)
            outcomes.append((kept < tried, kept < 0.99 * tried, 1 - kept / curves.best.max(), ended[-1][2]))
        killed, lost, short, spent = np.mean(outcomes, 0)
        name = f"{title}, {'sketchlab' if kind is Ours else 'stock'}"
        print(f"| {name} | {killed:.0%} | {lost:.0%} | {short:.2%} | {spent / curves.epochs:.1f} |", flush=True)
