"""Runs a study on the driver: hands out tasks, records what they report, and says which should stop."""

from collections.abc import Callable, Collection

from sketchlab.engine.failures import CrashCounter, FailureStreak, with_advice
from sketchlab.engine.proposals import launch
from sketchlab.engine.pruning import should_prune
from sketchlab.engine.queue import RunQueue
from sketchlab.errors import UserError
from sketchlab.preflight.setup import Setup
from sketchlab.progress import say
from sketchlab.record.events import Ended, Reported, Retired
from sketchlab.record.journal import Record
from sketchlab.record.run_files import MODEL_FILES
from sketchlab.record.state import Run
from sketchlab.report.status import ProgressReport, ProgressTracker
from sketchlab.storage import DISK_FULL, Folder
from sketchlab.training.loop import EpochEnd, Message, Task


class StudyRunner:
    """`shared_folder` is where other machines find data and weights. `dead_nodes` gives the ids of lost nodes."""

    def __init__(
        self,
        setup: Setup,
        record: Record,
        shared_folder: Folder | None = None,
        dead_nodes: Callable[[], set[str]] = set,
    ) -> None:
        self._setup, self._record = setup, record
        self._assets = {base: inputs.assets(shared_folder) for base, inputs in setup.inputs.items()}
        self._queue = RunQueue(setup, record)
        self.crashes = CrashCounter(dead_nodes)
        self._unreported: dict[str, EpochEnd] = {}  # of running runs, since their last report
        self._streak = FailureStreak(record.state)
        self._holders: dict[tuple[str, str], dict[str, Run]] = {}  # by row: runs that may still have a generator
        self._waiting = False
        self._progress = ProgressTracker(record.state)
        self.halted: str | None = None  # why nothing more is launched

    @property
    def idle(self) -> bool:
        return not self._queue.running

    def next_task(self) -> Task | None:
        """None if nothing can start now. If nothing is running either, the job is over."""
        if self._streak.should_abort and self.idle:
            self.halted = f"{self._streak.length} runs in a row failed, and the rest would too"
        if self._waiting or self.halted or self._streak.should_abort:  # a run that is under way may yet succeed
            return None
        need = self._queue.take()
        self._progress.count()
        if need is None:
            self._waiting = True
            if self.idle and (left := [run.id for run in self._record.state.active() if not run.settled]):
                self._record.append(Retired(runs=left, winners=[]))  # an earlier job began them, and none needs them
            return None
        run, test = need
        base, settings = run.proposal.base, self._setup.settings_of(run.proposal)
        task = launch(run, self._record, self._setup.inputs[base], settings, self._assets[base], test)
        if self._over_budget():
            self._stop(run, self.halted or "")
            return None
        return task

    def observe(self, message: Message) -> bool:
        """Whether the run should go on."""
        run = self._queue.running[message.run]
        epoch_end = self._unreported.pop(run.id, None)
        match message:
            case Ended(status="failed") if DISK_FULL.search(message.message):
                raise OSError(message.message.strip().splitlines()[-1])
            case Ended(status="stopped"):
                raise UserError(message.message)
            case Ended():
                seconds = max(message.seconds, epoch_end.seconds if epoch_end else 0)  # a crash reports no time
                self._end(message.model_copy(update={"message": with_advice(message.message), "seconds": seconds}))
                return False
            case EpochEnd():
                self._unreported[run.id] = message
            case Reported():
                self._record.append(message)
        self._streak.saw_progress()
        evaluation = message.evaluation if isinstance(message, Reported) else None
        if message.epoch == run.epochs or (evaluation and evaluation.split == "test"):
            return True  # the last epoch is done, so let the run finish even if the budget is spent
        if evaluation and self._is_weak(run, message.epoch):
            self._end(Ended(run=run.id, status="pruned"))
        elif self._over_budget() or self.halted:
            self._stop(run, self.halted or "")
        return run.id in self._queue.running

    def crashed(self, name: str, cause: str, nodes: Collection[str]) -> None:
        """A run's process died. It goes on from its checkpoint, unless it keeps doing so."""
        run = self._queue.running[name]
        self.crashes.add(run, nodes)
        if DISK_FULL.search(cause) or self.crashes.exceeded(run):
            self.observe(Ended(run=name, status="failed", message=cause))
        else:
            self._stop(run, f"{cause.rstrip()}\nits worker was lost; it will go on from its last checkpoint")
            self._queue.put_back(run)

    def interrupt(self) -> None:
        for run in list(self._queue.running.values()):
            self._stop(run, "the job was interrupted")

    def progress(self) -> ProgressReport:
        running = self._queue.running.values()
        return self._progress.read(
            {run: self._unreported[run.id].epoch if run.id in self._unreported else 0 for run in running}
        )

    def _is_weak(self, run: Run, epoch: int) -> bool:
        of, state = run.proposal, self._record.state
        search = state.study.bases[of.base].searches.get(of.variant)
        if of.phase != "search" or (of.base, of.variant) in state.winners or not (search and search.early_stopping):
            return False
        return should_prune(run, epoch, state.runs_of(of.base, of.variant, "search"))

    def _over_budget(self) -> bool:
        budget = self._setup.study.budget.gpu_hours
        unreported = sum(epoch_end.seconds for epoch_end in self._unreported.values()) / 3600
        unreported *= self._setup.allocation.billed_workers(max(1, len(self._queue.running)))
        if budget is None or self._record.state.gpu_hours + unreported < budget:
            return False
        self.halted = f"the budget of {budget:g} GPU hours is spent; raise budget.gpu_hours and run it again to go on"
        return True

    def _stop(self, run: Run, why: str) -> None:
        epoch_end = self._unreported.pop(run.id, None)
        self._end(Ended(run=run.id, status="stopped", message=why, seconds=epoch_end.seconds if epoch_end else 0))

    def _end(self, ended: Ended) -> None:
        run = self._queue.running.pop(ended.run)
        self._waiting = False
        if ended.status == "stopped" and run.settled:
            return  # it was only waiting for its test score
        self._record.append(ended)
        say(run.outcome)
        if ended.status == "stopped":
            return
        self.crashes.forget(run)
        self._discard_generators(run)
        if ended.status == "failed":
            self._streak.saw_failure(run)

    def _discard_generators(self, ended: Run) -> None:
        """Frees the disk of a row's generators that `keep` does not ask for. CA-GAN's takes 374 MB."""
        state, keep, row = self._record.state, self._setup.study.keep, (ended.proposal.base, ended.proposal.variant)
        if keep == "all":
            return
        if row not in self._holders:
            runs = [run for run in state.active() if (run.proposal.base, run.proposal.variant) == row]
            self._holders[row] = {run.id: run for run in runs if run.status == "finished"}
        holders, search = self._holders[row], state.study.bases[row[0]].searches.get(row[1])
        if ended.status == "finished":
            holders[ended.id] = ended
        ranked = sorted(holders.values(), key=lambda run: (-run.merit, run.proposal.number))
        trials, seeds = ([run for run in ranked if run.proposal.phase == phase] for phase in ("search", "ablation"))
        kept = [*trials[: search.confirm_top if search else 0], *seeds[: None if keep == "ablation" else 1]]
        needed = {*self._queue.running, *(chosen.run for chosen in state.winners.values())}
        needed |= {seed.id for seed in seeds if seed.test is None}
        for run in ranked:
            if run not in kept and run.id not in needed:
                del holders[run.id]
                for name in MODEL_FILES:
                    self._record.run_folder(run.id).remove(name)
