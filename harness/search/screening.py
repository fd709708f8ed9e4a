"""The search on one shape: a study for each variant, rebuilt from the store, and who goes next."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from harness.records import Config, Job, Shape, canonical_json, fresh_seed
from harness.results.index import ResultsIndex, config_of
from harness.results.rows import Row
from harness.search.budget import HOPELESS, promise
from harness.search.first_run import has_kernels_to_tune_apart, plan_text
from harness.search.reached import unreached_knobs
from harness.search.sampler.study import Study
from harness.search.suspicion import Suspicion
from harness.search.unmendable import CommonFailure
from harness.search.warm_start import builds_elsewhere, leads
from harness.variants.space import Space
from harness.variants.variant import Variant


class _Arm:
    def __init__(self, variant: Variant, shape: Shape, make_study: Callable[[Space], Study]) -> None:
        self.variant, self._shape, self._make_study = variant, shape, make_study
        self.space = variant.space(shape)
        self.study, self.common_failure = make_study(self.space), CommonFailure(self.space)
        self.best_us, self.best = math.inf, self.space.default
        self.asked = 0  # in this run
        self.failed_tests: set[str] = set()  # by key. Every later trial must pass these
        self.failure_as_written: Row | None = None
        self.suspicion = Suspicion(shape)
        self.is_unmendable = False
        self.needs_trace = bool(self.space.domains)
        self.held: Config = {}  # the knobs that the shape does not reach. The study does not have them
        self.first_run: Row | None = None  # that passed, with a trace
        self.ran: str | None = None  # the statements that any trial ran
        self._unreachable: set[str] = set()  # the knobs that no other knob can lead to
        self._told: list[tuple[Config, Row | None]] = []
        self._builds: Sequence[tuple[Config, bool]] = ()
        self._leads: Sequence[Config] = ()

    @property
    def measured(self) -> int:
        """In any run."""
        return len(self._told)

    def start(self, builds: Sequence[tuple[Config, bool]], leads: Sequence[Config]) -> None:
        self._builds, self._leads = builds, leads
        for config, compiled in builds:
            self.study.tell_build(self._searched(config), compiled)
        for config in leads:
            self.study.suggest(self._searched(config))

    def ask(self) -> Config | None:
        if self.common_failure.is_suspect(self.asked):
            probes = self.common_failure.probes()
            self.is_unmendable = not probes and self.measured < self.space.grid_size
            return self.ask_for_one_of(probes)
        self.is_unmendable, config = False, self.study.ask()
        return None if config is None else {**config, **self.held}

    def ask_for_one_of(self, configs: Iterable[Config]) -> Config | None:
        """The first that is valid and new."""
        new = (config for config in configs if self.study.ask_for(self._searched(config)))
        return next(({**config, **self.held} for config in new), None)

    def tell(self, config: Config, row: Row | None) -> None:
        """Without a row, it was refused before it ran."""
        details = row.details if row else {}
        self._told.append((config, row))
        self._tell_study(config, row)
        self.common_failure.tell(config, row)
        if row:
            self.suspicion.tell(row)
        if row and row.latency_us and row.latency_us < self.best_us:
            self.best_us, self.best = row.latency_us, config
        if row and "failed_case" in details and not row.ran_short:
            self.failed_tests.add(canonical_json(details["failed_case"]))
            if details.get("edits") == []:
                self.failure_as_written = row
        if "check_s" in details and row and row.status == "ok":
            self.first_run = self.first_run or row
        if "ran" in details:
            self._plan(details["ran"])

    @property
    def is_watched(self) -> bool:
        """Whether it holds a knob that some trial may yet reach, so that each one is traced."""
        return self.ran is not None and not self.held.keys() <= self._unreachable

    def _plan(self, ran: str) -> None:
        if self.ran is None:
            self._unreachable, self.needs_trace = unreached_knobs(self.variant, self._shape, ran), False
        if (ran := ran if self.ran is None else "".join(map(max, ran, self.ran))) != self.ran:
            self.ran = ran
            self.hold(self._unreachable | unreached_knobs(self.variant, self._shape, ran, may_steer=False))

    def hold(self, unreached: set[str]) -> None:
        """The study starts again without these knobs. A trial that changed them counts as if it had not."""
        space = self.space
        unreached = unreached.difference(*(rule.knobs for rule in space.rules if len(rule.knobs) > 1))
        if unreached == self.held.keys() or (allowed := space.default_or_any()) is None:
            return
        refused = {name for rule in space.rules if not rule.holds(space.default) for name in rule.knobs}
        self.held = {name: (allowed if name in refused else space.default)[name] for name in unreached}
        domains = {name: values for name, values in space.domains.items() if name not in unreached}
        rules = tuple(rule for rule in space.rules if not rule.knobs & unreached)
        self.study = self._make_study(Space(domains, self._searched(space.default), rules))
        for config, row in self._told:
            self._tell_study(config, row)
        self.start(self._builds, self._leads)

    def _tell_study(self, config: Config, row: Row | None) -> None:
        details = row.details if row else {}
        failed_test = canonical_json(details["failed_case"]) if "failed_case" in details else ""
        passed = map(canonical_json, details.get("tests", ()) if row and row.status == "ok" else ())
        latency_us = row.latency_us if row else None
        kernels_us = details.get("kernels_us") if latency_us else None
        self.study.tell(self._searched(config), latency_us, passed, failed_test, kernels_us)

    def _searched(self, config: Config) -> Config:
        return {name: value for name, value in config.items() if name not in self.held}


class Screening:
    def __init__(
        self,
        index: ResultsIndex,
        device: str,
        shape: Shape,
        variants: Sequence[Variant],
        make_study: Callable[[Space], Study],
        is_settled: Callable[[Row], bool],
        watches: bool = False,
    ) -> None:
        """`is_settled` is false of a failure that deserves another try.

        If it `watches` first runs, a lone variant's other trials wait for the plan that comes of one.
        """
        self._watches = watches
        self.awaits_a_plan = False
        self.shape, self._tests = shape, index.problem.tests
        self._arms = {variant.label: _Arm(variant, shape, make_study) for variant in variants}
        for arm in self._arms.values():
            rows = index.in_scope(device, shape).get(arm.variant.name, ())
            latest = {row.code: row for row in rows if row.stage in ("screen", "judge") and is_settled(row)}
            for row in latest.values():
                config = config_of(arm.variant, row, shape)
                # A `Constraint` may have come to disown the test that it failed.
                if config is not None and arm.variant.serves(Shape(row.shape, row.case), config):
                    barred = index.blocking_failure(arm.variant, shape, config, device)
                    if barred is None or is_settled(barred):
                        arm.tell(config, barred or row)
            first = [arm.space.default_or_any() or {}, *leads(index, arm.variant, shape, device)]
            arm.start(builds_elsewhere(index, arm.variant, shape, device), first)
        self._open, self._announced = list(self._arms.values()), set[str]()
        self.resumed = sum(arm.measured for arm in self._open)

    def count_earlier_turns(self) -> None:
        """Share the trials over all runs. Otherwise runs of one trial would give each to the leader."""
        for arm in self._arms.values():
            arm.asked = arm.measured

    def hold(self, variant: str, unreached: set[str]) -> None:
        """For a search whose trials cannot be watched."""
        self._arms[variant].hold(unreached)

    def withdraw(self, variant: str) -> None:
        self._open.remove(self._arms[variant])

    def propose(self) -> Job | None:
        """None if no variant has a configuration to try, unless a trial under way changes that."""
        if self.awaits_a_plan:
            return None
        best_us = min((arm.best_us for arm in self._arms.values()), default=math.inf)
        for arm in sorted(self._open, key=lambda arm: _turn(arm, best_us)):
            if (config := arm.ask()) is not None:
                arm.asked += 1
                job = self._job(arm, config, best_us)
                is_first = job.is_traced and len(self._arms) == arm.asked == 1
                self.awaits_a_plan = is_first and self._watches
                return job
            if not arm.common_failure.is_suspect(arm.asked):  # or else a probe under way may pass
                self._open.remove(arm)
        return None

    def propose_beside_the_leader(self) -> Job | None:
        """The sampler may pass over a step that gains only a few percent. None once all have been tried."""
        arm = min(self._arms.values(), key=lambda arm: arm.best_us)
        config = arm.ask_for_one_of(arm.space.steps_from(arm.best))
        return None if config is None else self._job(arm, config, arm.best_us)

    def tell(self, job: Job, row: Row | None) -> None:
        arm, self.awaits_a_plan = self._arms[job.candidate.label], False
        if not (row and row.lacked_memory):  # another program may hold it, so there is nothing to learn
            arm.tell(job.candidate.config, row)
        if job.is_traced:
            arm.needs_trace = arm.ran is None
            self._open += [arm] * (arm not in self._open)  # it may have reached further knobs

    @property
    def held(self) -> dict[str, Config]:
        """By each variant's label, the values of the knobs that the shape does not reach."""
        return {label: arm.held for label, arm in self._arms.items()}

    @property
    def gave_up(self) -> bool:
        return any(arm.is_unmendable for arm in self._arms.values())

    def plans(self) -> Iterator[str]:
        """What each variant's first run showed, if that is worth telling and has not been told yet."""
        for label, arm in self._arms.items():
            if label not in self._announced and (arm.held or (arm.first_run and len(self._arms) == 1)):
                self._announced.add(label)
                yield plan_text(arm.variant, self.shape, arm.held, arm.first_run)

    def findings(self) -> Iterator[str]:
        """A line for each variant of which something was learnt."""
        for label, arm in self._arms.items():
            if arm.is_unmendable and (first := arm.common_failure.first):
                cause = first.message.partition("\nIt printed:")[0]
                yield f"Stopped searching {label} on {self.shape.name}, since no knob changes this: {cause}"
            elif row := arm.failure_as_written:
                test = next((case for case in self._tests if case.args == row.case), "of an earlier task.yml")
                yield (
                    f"{label} as written fails the test {test}, and no setting that does can be a best. "
                    "If the file is not meant for that input, exclude it with a `# Constraint:` line."
                )
            elif summary := arm.study.knob_model().summary():
                yield f"Learnt of {label} on {self.shape.name}: {summary}."

    def _job(self, arm: _Arm, config: Config, best_us: float) -> Job:
        is_traced, arm.needs_trace = arm.needs_trace, False
        served = [test for test in self._tests if arm.variant.serves(test, config)]
        replays = arm.suspicion.inputs()
        return Job(
            arm.variant.render(self.shape, config),
            self.shape,
            "screen",
            fresh_seed(),
            hopeless_us=HOPELESS * best_us if math.isfinite(best_us) else None,
            tests=(*replays, *sorted(served, key=lambda test: test.key not in arm.failed_tests)),
            required_tests=len(replays) + sum(test.key in arm.failed_tests for test in served),
            leader_us=best_us if math.isfinite(best_us) else None,
            is_traced=is_traced or arm.is_watched,
            times_kernels=is_traced or has_kernels_to_tune_apart(arm.first_run, arm.study.knobs),
        )


def _turn(arm: _Arm, best_us: float) -> tuple[bool, float, int]:
    """The least goes next. Every variant's first trial comes before any variant's second."""
    share = promise(arm.best_us, best_us, arm.measured)
    return bool(arm.measured or arm.asked), (arm.asked + 1) / share, arm.measured
