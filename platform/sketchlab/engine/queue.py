"""Works out from the record what to run next: search, confirm the best trials, name a winner, then ablate."""

from collections.abc import Iterator

from sketchlab.analysis.ablation import seeds_wanted
from sketchlab.analysis.search import confirmations, confirmed_standing, ranked_trials
from sketchlab.config.settings import Keys
from sketchlab.config.study import BASE, Search
from sketchlab.engine.proposals import propose
from sketchlab.engine.sampler import Sampler
from sketchlab.preflight.checks import SwitchChecker
from sketchlab.preflight.setup import Setup
from sketchlab.progress import say
from sketchlab.record.events import Chosen, Matched, Phase
from sketchlab.record.journal import Record
from sketchlab.record.state import Run

# A search trains on the base's own seed and the ablation on those that follow it, so none is used twice.
FIRST_CONFIRMING_SEED = 1001

Need = tuple[Run, bool]  # a run, and whether it must have a test score


class RunQueue:
    def __init__(self, setup: Setup, record: Record) -> None:
        self._setup, self._record, self._state = setup, record, record.state
        self._switches = SwitchChecker(setup)
        self._trained = {base: [BASE] for base in setup.study.bases}  # rows that are known to train like no other
        self._taken: set[tuple[str, bool]] = set()
        self.running: dict[str, Run] = {}

    def take(self) -> Need | None:
        """The next run to launch, which is in the record by now. None if all that is left must wait, or nothing is."""
        busy = [run.proposal.base for run in self.running.values()]
        # Bases take turns, so that each search has more results behind its next proposal.
        for base in sorted(self._setup.study.bases, key=busy.count):
            for run, test in self._needs(base):
                if self._is_due(run, test):
                    self._taken.add((run.id, test))
                    self.running[run.id] = run
                    return run, test
        return None

    def put_back(self, run: Run) -> None:
        self._taken -= {(run.id, False), (run.id, True)}

    def _propose(self, base: str, row: str, phase: Phase, number: int, searched: Keys, seed_offset: int = 0) -> Run:
        proposal = self._setup.proposal(base, row, phase, number, searched, seed_offset)
        return propose(self._record, proposal, self._setup.inputs[base], self._setup.settings_of(proposal))

    def _is_due(self, run: Run, test: bool) -> bool:
        """Each job launches a run once. One that failed in an earlier job is tried again."""
        return (run.id, test) not in self._taken and run.id not in self.running and run.lacks_work(test)

    def _needs(self, name: str) -> Iterator[Need]:
        """The runs that a base needs, in order. Each is proposed only when the caller asks for it."""
        base, spec = self._setup.study.bases[name], self._setup.spec.bases[name]
        for row in base.rows:
            if (search := base.search_of(row)) and (name, row) not in self._state.winners:
                yield from ((run, False) for run in self._search(name, row, search))
        if base.search and (name, BASE) not in self._state.winners:
            return
        if spec.max_seeds:
            yield from ((run, True) for run in self._ablation(name))
        if spec.is_searched_in_full:
            yield self._state.runs[self._state.winners[name, BASE].run], True

    def _search(self, base: str, row: str, search: Search) -> Iterator[Run]:
        sampler = Sampler(search, lambda searched: self._setup.settings(base, row, searched).dotted())
        trials = self._state.runs_of(base, row, "search")
        yield from trials
        while (chosen := sampler.next_trial(trials)) is not None:
            if isinstance(chosen, Run):
                say(f"{chosen.title}: promoted")
                self._record.append(chosen.proposal.again())
                self.put_back(chosen)
                yield chosen
            else:
                number = min(set(range(1, len(trials) + 2)) - {run.proposal.number for run in trials})
                trials.append(self._propose(base, row, "search", number, chosen))
                yield trials[-1]
        leaders = ranked_trials(self._state, base, row)[: search.confirm.top]
        if not leaders or any(run.id in self.running for run in trials):
            return

        winner, score = leaders[0], leaders[0].score
        if len(leaders) > 1:
            repeats: dict[str, list[Run]] = {trial.id: [] for trial in leaders}
            for offset in range(FIRST_CONFIRMING_SEED, FIRST_CONFIRMING_SEED + search.confirm.seeds):
                for trial in leaders:
                    repeats[trial.id].append(self._confirmation(trial, offset))
                    yield repeats[trial.id][-1]
            # A failed confirmation says nothing about its trial, so the winner waits until a later job has redone it.
            if any(run.lacks_work(test=False) for runs in repeats.values() for run in runs):
                return
            results = {name: confirmed_standing(runs) for name, runs in repeats.items()}
            winner = max(leaders, key=lambda trial: (results[trial.id][0], trial.objective.merit(results[trial.id][1])))
            score = results[winner.id][1]
        self._record.append(
            Chosen(
                base=base,
                variant=row,
                run=winner.id,
                search=self._setup.spec.bases[base].searches[row],
                score=score,
                confirmed=len(leaders) > 1,
                importance=sampler.importance(trials),
            )
        )

    def _confirmation(self, trial: Run, offset: int) -> Run:
        known = (run for run in confirmations(self._state, trial) if run.proposal.seed_offset == offset)
        of = trial.proposal
        return next(known, None) or self._propose(of.base, of.variant, "confirm", of.number, of.searched, offset)

    def _ablation(self, base: str) -> Iterator[Run]:
        starts = {
            row: start for row in self._setup.study.bases[base].rows if (start := self._start_of(base, row)) is not None
        }
        self._note_rows_that_train_alike(base, starts)
        seen: set[tuple[str, int]] = set()
        # A retired run that is reused already has its score, which may show at once that more seeds are needed.
        while fresh := sorted(
            ((row, seed) for row, count in seeds_wanted(self._state, base).items() for seed in range(1, count + 1)
             if row in starts and (row, seed) not in seen),
            key=lambda slot: slot[1],  # seed by seed, so that a study cut short still has pairs
        ):  # fmt: skip
            for row, seed in fresh:
                seen.add((row, seed))
                known = (run for run in self._state.runs_of(base, row, "ablation") if run.proposal.number == seed)
                yield next(known, None) or self._propose(base, row, "ablation", seed, starts[row], seed)

    def _start_of(self, name: str, row: str) -> Keys | None:
        """The searched values that a row starts from, or None while its search goes on."""
        base = self._setup.spec.bases[name]
        if not base.searches:
            return {}
        chosen = self._state.winners.get((name, base.tuned_by(row)))
        return self._state.runs[chosen.run].proposal.searched if chosen else None

    def _note_rows_that_train_alike(self, base: str, starts: dict[str, Keys]) -> None:
        declared, trained = self._setup.study.bases[base], self._trained[base]
        known = self._state.same_as.get(base, {})
        if not (fresh := [row for row in starts if row not in trained and row not in known]):
            return
        # Preflight compared these with the base, but did not know a search's winner or the hardware's precision.
        checked = {each.row for each in declared.questions.comparisons if each.weights.keys() == {each.row, BASE}}
        like = dict(known)
        for row in sorted(fresh, key=lambda row: not self._state.runs_of(base, row, "ablation")):
            is_unsure = row not in checked or declared.search or "train.precision" in declared.rows[row]
            alike = (each for each in trained if self._switches.alike(base, (each, starts[each]), (row, starts[row])))
            if is_unsure and (other := next(alike, None)):
                like[row] = other
            else:
                trained.append(row)
        if like != known:
            self._record.append(Matched(base=base, variants=list(like), like=like))
