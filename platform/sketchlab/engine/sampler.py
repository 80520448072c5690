"""Optuna proposes the next trial. Its study is rebuilt from the record each time, so resuming needs nothing else."""

import heapq
import math
import warnings
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from sketchlab.config.settings import Keys
from sketchlab.config.study import Search
from sketchlab.engine.pruning import due_promotion
from sketchlab.record.events import Scores
from sketchlab.record.state import Run

RANDOM_TRIALS = 4  # before TPE has anything to learn from
ATTEMPTS = 200  # to find settings that were not tried yet
BEST_SHOWN, LATEST_SHOWN = 25, 100
FEWEST_FOR_IMPORTANCE = 5

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Sampler:
    """`complete` gives all of a run's settings from the searched ones."""

    def __init__(self, search: Search, complete: Callable[[Keys], Keys]) -> None:
        self._search, self._complete = search, complete
        self._start = complete({})
        self._distributions = {key: self._distribution(key) for key in search.space}

    def next_trial(self, trials: Sequence[Run]) -> Run | Keys | None:
        """A trial to promote, or else the settings of a new one. None if there is neither just now."""
        if promoted := due_promotion(trials):
            return promoted
        if len(trials) < self._search.trials and (searched := self.propose(trials)) is not None:
            return searched
        return due_promotion(trials, self._search.confirm.top)

    def propose(self, trials: Sequence[Run]) -> Keys | None:
        """The base's own settings first. None once every setting of a finite space has been tried."""
        tried = [run.proposal.searched for run in trials]
        # Each proposal has a seed of its own. With one seed, a resumed search would repeat its first proposals.
        seed = zlib.crc32(f"{self._start['train.seed']} {len(trials)}".encode())
        # On recorded curves, modelling each key by itself finds a good setting sooner than modelling them together.
        tpe = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS, multivariate=False)
        study = optuna.create_study(direction="maximize", sampler=tpe)
        study.add_trials(map(self._as_optuna_trial, self._most_informative(trials)))
        if not trials:
            space = self._search.space
            held = {key: value for key, value in self._start.items() if key in space and space[key].holds(value)}
            study.enqueue_trial(self._encoded(held))
        for attempt in range(ATTEMPTS):
            if (searched := self._draw(study.ask())) not in tried:
                return searched
            study.sampler = optuna.samplers.RandomSampler((seed + attempt) % 2**32)
        return None

    def importance(self, trials: Sequence[Run]) -> Scores:
        """The importance of each searched key, by PED-ANOVA. A pruned trial counts with its best score."""
        merits = [(run, run.merit) for run in trials]
        scored = [self._trial(run, value=value) for run, value in merits if math.isfinite(value)]
        if len(scored) < FEWEST_FOR_IMPORTANCE or len({trial.value for trial in scored}) == 1:
            return {}
        study = optuna.create_study(direction="maximize")
        study.add_trials(scored)
        # The best tenth of a small search would be too few trials, so take at least three.
        top = max(0.1, min(0.5, 3 / len(scored)))
        with warnings.catch_warnings(action="ignore"):
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=top)
            return {
                key: float(share)
                for key, share in optuna.importance.get_param_importances(study, evaluator=evaluator).items()
            }

    def _most_informative(self, trials: Sequence[Run]) -> list[Run]:
        """The best and the latest trials. TPE gives old ones little weight, and this bounds the cost of a proposal."""
        older, latest = trials[:-LATEST_SHOWN], list(trials[-LATEST_SHOWN:])
        return heapq.nlargest(BEST_SHOWN, older, lambda run: run.merit) + latest

    def _draw(self, trial: optuna.Trial) -> Keys:
        space = self._search.space
        searched = {key: self._suggest(trial, key) for key in space if not space[key].when}
        if len(searched) < len(space):
            settings = self._complete(searched)
            for key, dimension in space.items():
                if dimension.when and all(settings.get(other) == value for other, value in dimension.when.items()):
                    searched[key] = self._suggest(trial, key)
        return searched

    def _suggest(self, trial: optuna.Trial, key: str) -> Any:
        match self._distributions[key]:
            case IntDistribution() as numbers:
                return trial.suggest_int(key, numbers.low, numbers.high, log=numbers.log)
            case FloatDistribution() as numbers:
                return trial.suggest_float(key, numbers.low, numbers.high, log=numbers.log)
        choices = self._search.space[key].extremes
        return choices[trial.suggest_categorical(key, list(range(len(choices))))]

    def _distribution(self, key: str) -> BaseDistribution:
        dimension = self._search.space[key]
        if dimension.bounds is None:
            return CategoricalDistribution(range(len(dimension.extremes)))  # by position: Optuna takes no lists
        low, high = dimension.bounds
        if isinstance(self._complete(dimension.when | {key: low})[key], int):
            return IntDistribution(int(low), int(high), log=bool(dimension.log))
        return FloatDistribution(low, high, log=bool(dimension.log))

    def _encoded(self, searched: Keys) -> Keys:
        space = self._search.space
        return {
            key: value if space[key].bounds else space[key].extremes.index(value) for key, value in searched.items()
        }

    def _as_optuna_trial(self, run: Run) -> FrozenTrial:
        found = run.merit_of(run.best) if run.best and run.status != "diverged" else -math.inf
        if not run.settled and not run.validations:
            return self._trial(run, state=TrialState.RUNNING)
        if run.status == "finished":
            return self._trial(run, value=found)
        # TPE ranks a pruned trial by how far it came, and one with no value last: so it avoids what diverges or cannot
        # run at all. A trial that is under way, or that failed part of the way, counts with the best that it reached.
        reached = {run.epoch: found} if math.isfinite(found) else {}
        return self._trial(run, state=TrialState.PRUNED, intermediate_values=reached)

    def _trial(self, run: Run, **outcome: Any) -> FrozenTrial:
        params = self._encoded(run.proposal.searched)
        distributions = {key: self._distributions[key] for key in params}
        return optuna.trial.create_trial(params=params, distributions=distributions, **outcome)
