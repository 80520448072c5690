"""Runs a whole study as one Tune experiment, so that the same actors serve every phase of every base."""

import tempfile
import threading
import time
import traceback
from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from sketchlab.cluster import ray_private
from sketchlab.cluster.worker import Started, TrainJob, TrainJobError, train, worker_device
from sketchlab.environment import environment
from sketchlab.errors import UserError
from sketchlab.progress import Progress
from sketchlab.record.events import Allocation, Ended, Reported
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.isolation import ProcessLostError
from sketchlab.training.loop import Message, Task

if TYPE_CHECKING:  # each trial's actor imports this module, and has no use for the engine
    from sketchlab.engine.runner import StudyRunner

IDLE_SECONDS = 10  # after which an actor that has no run lets its DDP workers go
POLL_SECONDS = 5  # between looks at the cluster's nodes and at the trials that wait for room

# The record keeps the state and the results. Tune's own copies would only cost time.
TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}


class RunTrainable(tune.Trainable):
    """Hosts one run after another. Each step is one message of the training loop, which waits between steps."""

    def setup(self, config: dict[str, Any]) -> None:
        self._train_job: TrainJob | None = None
        self._idle_timer: threading.Timer | None = None
        self._messages = self._run(**config)

    def step(self) -> dict[str, Message | Started]:
        return {"message": next(self._messages)}

    def end_run(self) -> None:
        """Tune may keep an idle actor for hours, so it must not hold DDP workers that another trial waits for."""
        self._messages.close()
        if self._train_job and not self._idle_timer:
            self._idle_timer = threading.Timer(IDLE_SECONDS, self._train_job.shut_down)
            self._idle_timer.start()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._close_run()
        self._messages = self._run(**new_config)
        return True

    def cleanup(self) -> None:
        self._close_run()
        if self._train_job:
            self._train_job.shut_down()

    def _close_run(self) -> None:
        self._messages.close()
        if self._idle_timer:
            self._idle_timer.cancel()
            self._idle_timer.join()  # in case it is shutting the workers down at this moment
            self._idle_timer = None

    def _run(self, task: Task, allocation: Allocation, timeout: float) -> Generator[Message | Started, None, None]:
        if allocation.workers > 1:
            if not (self._train_job and self._train_job.is_ready):
                self._train_job = TrainJob(allocation, timeout)
            try:
                yield from self._train_job.execute(task)
            except TrainJobError:
                self._train_job.shut_down()
                raise
            return
        yield Started([ray.get_runtime_context().get_node_id()])
        reported_at = time.monotonic()
        try:
            with closing(train(task, allocation, ProcessGroup(worker_device(allocation)), timeout)) as messages:
                for message in messages:
                    reported_at = time.monotonic() if isinstance(message, Reported) else reported_at
                    yield message
        except ProcessLostError:
            raise  # a crash, after which the run goes on from its checkpoint
        except UserError as error:  # every other run would meet it too, so the driver ends the study
            yield Ended(run=task.run, status="stopped", message=str(error))
        except Exception:
            cause = traceback.format_exc()
            if "CUDA error" in cause:
                raise  # it may have ruined this process's CUDA context, so the actor must not be reused
            # The run's own error, which a retry would only repeat.
            yield Ended(run=task.run, status="failed", message=cause, seconds=time.monotonic() - reported_at)


class _NotPickled:
    """Tune pickles these objects so that it can restore them. A study resumes from its record instead."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class RunnerSearcher(_NotPickled, Searcher):
    def __init__(self, runner: "StudyRunner") -> None:
        super().__init__()
        self._runner = runner

    def suggest(self, trial_id: str) -> Any:
        if task := self._runner.next_task():
            return {"task": task}
        return Searcher.FINISHED if self._runner.idle else None

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """The scheduler has told the runner already."""


class RunnerScheduler(_NotPickled, FIFOScheduler):
    def __init__(self, runner: "StudyRunner") -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._runner = runner
        self._nodes: dict[str, list[str]] = {}  # by trial

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        if isinstance(message := result["message"], Started):
            self._nodes[trial.trial_id] = message.nodes
            return self.CONTINUE
        if self._runner.observe(message):
            return self.CONTINUE
        self._nodes.pop(trial.trial_id, None)
        ray_private.actor_of(trial).end_run.remote()  # Tune itself tells a reused actor nothing until its next trial
        return self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        nodes = self._nodes.pop(trial.trial_id, [])
        self._runner.crashed(trial.config["task"].run, ray_private.error_of(trial), nodes)


class ProgressCallback(_NotPickled, tune.Callback):
    def __init__(self, runner: "StudyRunner", allocation: Allocation, progress: Progress) -> None:
        self._runner, self._allocation, self._progress = runner, allocation, progress
        self._polled_at, self._pending, self._waiting = time.monotonic(), 0, 0

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if time.monotonic() - self._polled_at > POLL_SECONDS:
            self._runner.crashes.note_lost_nodes()
            groups = ray.util.placement_group_table().values()
            pending = sum(len(group["bundles"]) for group in groups if group["state"] == "PENDING")
            # A worker counts as waiting only if two polls in a row find it pending: each is pending for a moment.
            self._polled_at, self._pending, self._waiting = time.monotonic(), pending, min(pending, self._pending)
        done, detail, segment, done_before = self._runner.progress()
        if self._waiting:
            detail += f", waiting for room for {self._waiting} x {self._allocation.each}"
        self._progress.update(done, detail, segment, done_before)


class ReleaseMemoryCallback(tune.Callback):
    """Tune holds on to every trial's task, last message and statistics until the end. The record has them."""

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        for part in (trial.config, trial.evaluated_params, trial.metric_analysis, trial.metric_n_steps):
            part.clear()
        ray_private.forget_last_result(trial)


def run_with_tune(runner: "StudyRunner", allocation: Allocation, timeout: float, progress: Progress) -> None:
    """Returns when the runner has nothing left to launch."""
    resources = {"CPU": allocation.cpus, "GPU": allocation.gpus}
    if allocation.workers > 1:
        # Such a trial only relays messages. A CPU of its own would starve its workers, and the head is never preempted.
        resources = {ray_private.HEAD: 0.001}
    with tempfile.TemporaryDirectory() as scratch, environment(TUNE_ENVIRONMENT):
        tuner = tune.Tuner(
            tune.with_resources(RunTrainable, tune.PlacementGroupFactory([resources])),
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
        except tune.TuneError as error:  # Tune wraps what the runner raises, such as a full disk
            raise error.__context__ or error from None
