"""One problem's rows, indexed, and which of them still speak for today's files."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from harness.records import CLUSTER, Config, Device, Measurement, Shape, canonical_json
from harness.results.dependency_state import DependencyState
from harness.results.repeats import without_repeats
from harness.results.retirements import Retirements
from harness.results.rows import Row, build_row, code_columns, microseconds
from harness.results.store import Store
from harness.variants.registry import Registry
from harness.variants.source_map import SourceMap
from harness.variants.variant import Variant

_SOURCE = re.compile(r'"source": "(\w+)"')  # far quicker than parsing each row's JSON


def gives_code(variant: Variant, row: Row, shape: Shape) -> bool:
    return variant.code(shape, variant.complete(shape, row.knobs)) == row.code


def config_of(variant: Variant, row: Row, shape: Shape) -> Config | None:
    """The configuration at which this text is the code that the row measured, if it allows one."""
    config = variant.complete(shape, row.knobs)
    return config if variant.code(shape, config) == row.code and variant.allows(shape, config) else None


def _clears(passed: Row, failure: Row) -> bool:
    if (failure.stage, failure.protocol) == ("judge", "judge/leaderboard") and not (
        passed.stage == "judge" and passed.details.get("ranked")
    ):
        return False
    if passed.sequence is None or failure.sequence is None:  # dates are all that is known
        return passed.order > failure.order
    # Two clones' rows have no order but that of their clocks, so the pass must have known of the failure.
    return failure.id in passed.details.get("after_failures", ())


class ResultsIndex:
    def __init__(
        self,
        store: Store,
        registry: Registry,
        rows: list[Row],
        retired: Retirements,
        state: DependencyState,
        hidden: set[str],
    ) -> None:
        """`Archive.index` makes one. The rows with `hidden` ids give no figure, but may still bar code."""
        self.store, self.registry, self.problem = store, registry, registry.problem
        self.rows, self.retirements, self._dependencies, self._hidden = rows, retired, state, hidden
        self._last_order = self.rows[-1].order if self.rows else 0
        self._contenders: dict[tuple[str, ...], tuple[Variant, Config] | None] = {}
        self._index_all()

    def applies(self, row: Row) -> bool:
        """Whether the problem, and all that the variant read outside its file, are still as they were."""
        return row.reference == self.problem.reference and not self._dependencies.changed(row)

    def changed_dependencies(self, names: Iterable[str]) -> dict[str, list[str]]:
        """For those of these variants whose latest result no longer applies: what has changed since."""
        latest = {name: rows[-1] for name in names if (rows := self.of_variant(name))}
        return {name: found for name, row in latest.items() if (found := self._dependencies.changed(row))}

    def missing_sources(self) -> Iterator[str]:
        """A warning for each stored text that is gone, and so can no longer be a best though it was timed."""
        shapes = {shape.key: shape for shape in self.problem.shapes}
        for name in filter(self.registry.has, self._by_variant):
            gone = {source for source in self.versions_of(name) if self.store.source(source) is None}
            for row in self.of_variant(name) if gone else ():
                source, shape = row.details.get("source"), shapes.get(row.shape_args)
                if source in gone and shape and row.latency_us and not self.contender(row, shape):
                    gone.remove(source)
                    yield (
                        f"results/sources/{source}.py is missing or damaged, so {name}@{source[:8]} is left "
                        "out, though it may be a best; restore that file from git"
                    )

    def look_elsewhere(self, fingerprints: Callable[[list[str]], Mapping[str, str]]) -> None:
        """Only its own machines can tell what their files and variables hold now."""
        if names := self._dependencies.of_elsewhere():
            self._dependencies.observe(CLUSTER, fingerprints(names))
            self._index_all()

    def of_variant(self, name: str) -> list[Row]:
        """All of them, on any device and of any version of the file."""
        return self._by_variant.get(name, [])

    def shown(self, name: str) -> list[Row]:
        return [row for row in self.of_variant(name) if row.id not in self._hidden]

    def in_scope(self, device: str, shape: Shape) -> dict[str, list[Row]]:
        """By variant, the rows that still apply. Their code may be out of date."""
        return self._by_scope.get((device, shape.key), {})

    def versions_of(self, name: str) -> list[str]:
        """The hashes of its measured texts, oldest first."""
        extras = dict.fromkeys(row.extra for row in self.of_variant(name) if row.code)
        return list(dict.fromkeys(found[1] for extra in extras if (found := _SOURCE.search(extra))))

    def contender(self, row: Row, shape: Shape) -> tuple[Variant, Config] | None:
        """The text and configuration that give the row's code, unless the user has ruled them out.

        The text is today's where that gives the code, and else the version that was stored with the row.
        """
        key = row.variant, row.config, row.code, shape.name
        if key not in self._contenders:
            self._contenders[key] = self._find_contender(row, shape)
        found = self._contenders[key]
        return None if found is None or self.retirements.covers(found[0], shape, found[1]) else found

    def _find_contender(self, row: Row, shape: Shape) -> tuple[Variant, Config] | None:
        if not row.code or not self.registry.has(row.variant):
            return None

        def stored() -> Variant | None:
            return self.registry.version(row.variant, row.details.get("source", ""))

        today = self.registry.get(row.variant)
        variant = today if today and gives_code(today, row, shape) else stored()
        if variant is None or (config := config_of(variant, row, shape)) is None:
            return None
        original = today and today.version and self.registry.changed_original(today)
        texts = [text for text in (today, original) if text]  # a marked copy heeds its file's lists too
        for name, knob in (pair for text in texts for pair in text.knobs_for(shape).items()):
            if name in row.knobs and config.get(name, knob.default) not in knob.values:
                then = (measured := stored()) and measured.knobs_for(shape).get(name)
                if not then or then.lists_default or then.default != config[name]:
                    return None  # it was dropped from the list, which is more than a change of default
        on_knobs = (rule for text in texts for rule in text.constraints if rule.names <= config.keys())
        return (variant, config) if all(rule.holds(config) for rule in on_knobs) else None

    @cached_property
    def wrong_codes(self) -> set[str]:
        """Those that a wrong answer counts against, as of the first time that this is asked."""
        return {row.code for rows in self._failures.values() for row in rows if row.status == "wrong"} - {""}

    def blocking_failure(self, variant: Variant, shape: Shape, config: Config, device: str) -> Row | None:
        """The latest row that bars this code from being a best.

        A wrong answer anywhere does. Another failure does on its own device and shape, until the
        code passes there; one in a ranked run, until it is ranked, since a benchmark tests less.
        None counts once a `Constraint` disowns the case that failed.
        """
        code = variant.code(shape, config)
        for row in reversed(self._failures.get(code, ())):
            if variant.serves(Shape(row.shape, row.case), config):
                passes = self._passes.get((code, device, shape.key), ())
                here = (row.device, row.shape_args) == (device, shape.key)
                if row.status == "wrong" or (here and not any(_clears(passed, row) for passed in passes)):
                    return row
        return None

    def record(self, measurement: Measurement, target: str, device: Device) -> Row:
        return self.add([self.row_of(measurement, target, device)])[0]

    def row_of(self, measurement: Measurement, target: str, device: Device) -> Row:
        job, candidate = measurement.job, measurement.job.candidate
        variant, message = self.registry.get(candidate.label), measurement.message
        origin: dict[str, Any] = {}
        if variant:
            origin = {"source": self.store.keep_source(variant.source)}
            origin["edits"] = variant.edits(job.shape, candidate.config)
            message = message and SourceMap.of(candidate.source, [variant]).translated(message)
        if job.tests and "tests" not in measurement.extra:  # screening says which of them it ran
            origin["tests"] = [test.args for test in job.tests]
        if job.round is not None:
            origin["round"] = job.round
        if measurement.dependencies:
            origin["dependencies"] = self._dependencies.keep(measurement.dependencies)
            if self._dependencies.observe(target, self.store.dependencies(origin["dependencies"]) or {}):
                self._index_all()
        return self.new_row(
            job.shape,
            **code_columns(candidate),
            target=target,
            device=device.name,
            protocol=measurement.protocol,
            environment={**device.environment, "kind": device.kind, "arch": device.arch},
            stage="confirm" if job.stage == "check" else job.stage,
            status=measurement.status,
            latency_us=measurement.latency_us,
            samples_us=measurement.samples_us,
            build_s=round(measurement.build_s, 3),
            message=message,
            extra={**measurement.extra, **origin},
        )

    def new_row(self, shape: Shape, **columns: Any) -> Row:
        """A row of this run and this problem, unless the columns say otherwise."""
        work = {"problem": self.problem.name, "reference": self.problem.reference, "run": self.store.run}
        return build_row(**{**work, "shape": shape.name, "shape_args": shape.key, **columns})

    def add(self, rows: list[Row]) -> list[Row]:
        """Returns them as they are stored: later than all the others, but not than each other."""
        sequence = self._next_order()
        rows = [self._after_failures(row)._replace(sequence=sequence) for row in rows]
        self.store.append(rows)
        self.rows += rows
        if any(row.stage == "judge" for row in rows):  # a saved log of the same run may be here already
            self._index_all()
        else:
            self._index(rows)
        return rows

    def dated(self, row: Row) -> Row:
        """An imported row goes by its date, unless a clock is seen to be wrong. Then failures prevail."""
        now = microseconds(datetime.now(UTC))
        if row.status != "ok" and max(row.order, self._last_order) > now:
            return row._replace(sequence=self._next_order())
        return row._replace(sequence=0) if row.order > now else row

    def _next_order(self) -> int:
        self._last_order = max(self._last_order + 1, microseconds(datetime.now(UTC)))
        return self._last_order

    def _after_failures(self, row: Row) -> Row:
        failures = self._failures.get(row.code, ()) if row.status == "ok" and row.code else ()
        ids = [it.id for it in failures if (it.device, it.shape_args) == (row.device, row.shape_args)]
        return row._replace(extra=canonical_json({**row.details, "after_failures": ids})) if ids else row

    def _index_all(self) -> None:
        self._by_variant: dict[str, list[Row]] = defaultdict(list)
        self._by_scope: dict[tuple[str, str], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        self._failures: dict[str, list[Row]] = defaultdict(list)  # by code
        self._passes: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
        self._index(without_repeats(self.rows))

    def _index(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._by_variant[row.variant].append(row)
            if not self.applies(row):
                continue
            if row.id not in self._hidden:
                self._by_scope[row.device, row.shape_args][row.variant].append(row)
            if row.status == "ok":
                self._passes[row.code, row.device, row.shape_args].append(row)
                if row.code in self._failures and "forced" in row.details:
                    self._failures[row.code] = [it for it in self._failures[row.code] if not it.was_refused]
            elif not row.ran_short:
                self._failures[row.code].append(row)
