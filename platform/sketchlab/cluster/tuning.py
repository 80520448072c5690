"""One Tune experiment carries a whole study, so that its actors serve every phase of every base."""

import tempfile
import time
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.error import TuneError
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from sketchlab.cluster.trial import Trial, trial_resources
from sketchlab.cluster.worker import Started
from sketchlab.engine.runner import StudyRunner
from sketchlab.environment import environment
from sketchlab.progress import Progress
from sketchlab.record.events import Allocation

LOOK_SECONDS = 5

# The record keeps the state and the results. Tune's own copies would only cost time.
TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}


class _OnTheDriver:
    """Tune pickles its helpers in case of a restore. A study resumes from its record instead."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class RunnerSearcher(_OnTheDriver, Searcher):
    def __init__(self, runner: StudyRunner) -> None:
        super().__init__()
        self._runner = runner

    def suggest(self, trial_id: str) -> Any:
        if task := self._runner.next_task():
            return {"task": task}
        return Searcher.FINISHED if self._runner.idle else None

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """The scheduler has told the campaign already."""


class RunnerScheduler(_OnTheDriver, FIFOScheduler):
    def __init__(self, runner: StudyRunner) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._runner = runner
        self._nodes: dict[str, list[str]] = {}  # by trial

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]) -> str:
        if isinstance(message := result["message"], Started):
            self._nodes[trial.trial_id] = message.nodes
            return self.CONTINUE
        if self._runner.observe(message):
            return self.CONTINUE
        self._nodes.pop(trial.trial_id, None)
        actor: Any = trial.temporary_state.ray_actor
        actor.rest.remote()  # Tune itself tells a reused actor nothing until its next trial
        return self.STOP

    def on_trial_error(self, tune_controller: Any, trial: TuneTrial) -> None:
        nodes = self._nodes.pop(trial.trial_id, [])
        self._runner.crashed(trial.config["task"].run, Path(trial.error_file).read_text(), nodes)


class ProgressCallback(_OnTheDriver, tune.Callback):
    def __init__(self, runner: StudyRunner, allocation: Allocation, progress: Progress) -> None:
        self._runner, self._allocation, self._progress = runner, allocation, progress
        self._looked_at, self._waiting, self._waited = time.monotonic(), 0, 0

    def on_step_end(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        if time.monotonic() - self._looked_at > LOOK_SECONDS:
            self._runner.crashes.note_lost_nodes()
            groups = ray.util.placement_group_table().values()
            pending = sum(len(group["bundles"]) for group in groups if group["state"] == "PENDING")
            # Seen twice, so that the moment between two trials is not called a wait.
            self._looked_at, self._waiting, self._waited = time.monotonic(), pending, min(pending, self._waiting)
        done, detail, segment, done_before = self._runner.progress()
        if self._waited:
            detail += f", waiting for room for {self._waited} x {self._allocation.each}"
        self._progress.update(done, detail, segment, done_before)


class ReleaseMemoryCallback(tune.Callback):
    """Tune holds on to every trial's task, last message and statistics until the end. The record has them."""

    def on_trial_complete(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        held = trial.run_metadata
        for part in (trial.config, trial.evaluated_params, held.metric_analysis, held.metric_n_steps):
            part.clear()
        held.last_result = {"trial_id": trial.trial_id, "done": True}


def run_with_tune(runner: StudyRunner, allocation: Allocation, timeout: float, progress: Progress) -> None:
    """Returns when the campaign has nothing left to launch."""
    with tempfile.TemporaryDirectory() as scratch, environment(TUNE_ENVIRONMENT):
        tuner = tune.Tuner(
            tune.with_resources(Trial, tune.PlacementGroupFactory([trial_resources(allocation)])),
            param_space={"allocation": allocation, "timeout": timeout},
            tune_config=tune.TuneConfig(
                search_alg=RunnerSearcher(runner),
                scheduler=RunnerScheduler(runner),
                num_samples=-1,
                max_concurrent_trials=allocation.concurrency,  # also how many trials the autoscaler sees waiting
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="tune",
                storage_path=scratch,
                verbose=0,
                callbacks=[ProgressCallback(runner, allocation, progress), ReleaseMemoryCallback()],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except TuneError as error:  # Tune wraps what the campaign raises, such as a full disk
            raise error.__context__ or error from None
