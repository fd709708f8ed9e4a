"""The public Python API. Each method is the command of the same name, and returns what `--json` prints.

A method imports what only it needs (Optuna, the HTTP client, plotly), so that the others start quickly.
"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from harness.api.arguments import checked
from harness.authoring import editing
from harness.errors import Interrupted, UserError
from harness.problems.folder import find_problem, select_shapes
from harness.project import Project
from harness.records import MODAL, RENTAL_S, Config, Limits
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer
from harness.targets.table import JUDGE, TargetOptions
from harness.variants.literals import Setting, as_value
from harness.workspace import Workspace

if TYPE_CHECKING:
    from harness.assemble.saving import AssembleResult
    from harness.authoring.listing import ListResult
    from harness.authoring.setup import PullResult
    from harness.checking.check import CheckResult
    from harness.checking.doctor import DoctorResult
    from harness.discovery.knobs import KnobsResult
    from harness.history.detail import VariantHistory
    from harness.history.overview import History
    from harness.history.reading import ReportResult
    from harness.importer.importing import ImportResult
    from harness.kernelbot.login import JoinResult
    from harness.kernelbot.submissions import DeleteResult, ShownSubmission, SubmissionList
    from harness.profiler.variants import ProfileResult
    from harness.remote.series import Remote
    from harness.search.compare import CompareResult
    from harness.search.try_result import TryResult
    from harness.search.tuning import TuneResult
    from harness.submit.result import ResumeResult, SubmitResult
    from harness.submit.status import StatusResult

_Measuring = TypeVar("_Measuring", "TuneResult", "CompareResult")
StrPath = str | os.PathLike[str]
VariantName = StrPath | editing.NewVariant  # a name, a unique prefix, `V@HASH`, or the path of any file
Shapes = str | Sequence[str] | None  # "S2", "S2,S5" or ["S2", "S5"]; none means the command's default


@checked
class Session:
    """A workspace, one of its problems, and a target that stays open from its first use until `close`.

    Every call reads the variants and the results afresh. Bad input raises `UserError`; a kernel that fails
    is reported in the result. Times are in seconds. A session is for one thread.
    """

    def __init__(
        self,
        workspace: StrPath | None = None,
        problem: StrPath | None = None,
        target: str = "auto",
        *,
        jobs: int | None = None,
        devices: Sequence[str | int] = (),
        timeout: float = Limits.run_s,
        build_timeout: float = Limits.build_s,
        scheduler: str | None = None,
        tls: StrPath | None = None,
        host: str | None = None,
        python: str | None = None,
        gpu: str | None = None,
        max_time: float = RENTAL_S,
        yes: bool = False,
        standby: bool = False,
        observer: Observer | None = None,
    ) -> None:
        self._problem, self._observer = os.fspath(problem) if problem else None, observer or Observer()
        self._workspace = Workspace.find(Path(workspace) if workspace else None, problem=self._problem)
        where = tuple(map(str, devices)), scheduler, Path(tls) if tls else None
        if gpu and target != MODAL:
            raise UserError("a session's `gpu` is the one to rent; add target='modal'")
        options = replace(
            TargetOptions(target, jobs, Limits(timeout, build_timeout), *where, gpu, host, python, max_time),
            confirm=lambda question: yes or self._observer.confirm(question),
            standby=standby,
        )
        self._target = HeldTarget(options, self._observer.note)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the workers. A later call starts them again."""
        self._target.close()

    def add(self, name: str, source: str, *, replace: bool = False) -> editing.NewVariant:
        """Saves the text as a variant. Another text of that name is kept, unless `replace` is set."""
        return editing.add(self._project(), name, source, replace)

    def new(
        self, name: str, base: VariantName, technique: str = "", hypothesis: str = ""
    ) -> editing.NewVariant:
        """Starts the next numbered variant as a copy of `base`."""
        return editing.new(self._project(_name(base)), name, _name(base), technique, hypothesis)

    def list(self) -> "ListResult":
        """The variants, their knobs, and why any cannot run on this machine."""
        from harness.authoring.listing import catalogue

        return catalogue(self._project(), self._target.options.target)

    def knobs(self, variant: VariantName, *, write: bool = False, gpu: str | None = None) -> "KnobsResult":
        """The knobs that it has or could have. `write` saves a marked copy, unless it has one.

        With `gpu`, the file runs without the card, and the knobs that no shape reaches there are left out.
        """
        from harness.discovery.knobs import knobs
        from harness.submit.without_card import knob_watch

        project = self._project(name := _name(variant))
        return knobs(project, name, write, knob_watch(project, gpu, self._observer.note) if gpu else None)

    def retire(self, variant: VariantName, *, undo: bool = False) -> editing.Retirement:
        """Keeps a variant, or one version of it, from being a best."""
        return editing.retire(self._project(_name(variant)), _name(variant), undo)

    def tune(
        self,
        variant: VariantName | Sequence[VariantName] | None = None,
        shapes: Shapes = None,
        trials: int | None = None,
        time: float | None = None,
        *,
        discover: bool = False,
        sampler: str = "auto",
        seed: int = 0,
        gpu: str | None = None,
        max_submissions: int | None = None,
        force: bool = False,
        yes: bool = False,
    ) -> "TuneResult":
        """Searches the knobs of these variants, or of all. `discover` tunes a marked copy of each.

        The last four arguments are for `kernelbot`.
        """
        from harness.assemble.signatures import known_lookalikes
        from harness.search.budget import Budget
        from harness.search.loop import tune
        from harness.search.tuning import Search

        named = variant if isinstance(variant, Sequence) and not isinstance(variant, str) else [variant]
        names, listed = _names(*named), _listed(shapes)
        remote = self._remote(gpu, max_submissions, force, yes, time)
        if not discover:
            self._hint_at_discovery(names, listed, gpu)
        tuned = self._discovered(names, listed) if discover else names
        project, search = self._project(*names), Search(listed, tuned, Budget(trials, time), sampler, seed)
        if remote:
            from harness.remote.tuner import tune_remotely

            return self._ended(tune_remotely(project, search, remote, self._observer))
        return self._ended(tune(project, search, self._target, self._observer, known_lookalikes))

    def try_(
        self,
        variant: VariantName,
        shapes: Shapes = None,
        trials: int | None = None,
        time: float | None = None,
        *,
        note: str = "",
        force: bool = False,
        gpu: str | None = None,
        max_submissions: int | None = None,
        yes: bool = False,
    ) -> "TryResult":
        """Judges one edit against the best of each shape, and keeps each real gain.

        The last three arguments are for `kernelbot`.
        """
        from harness.api.trying import try_file
        from harness.search.stopping import TRY
        from harness.search.trying import DEFAULT_TRIALS, Request

        name, count = _name(variant), DEFAULT_TRIALS if trials is None else trials
        request = Request(
            name, _listed(shapes), count, replace(TRY, seconds=time or TRY.seconds), note, force
        )
        remote = self._remote(gpu, max_submissions, force, yes, time)
        if remote and trials:
            raise UserError(
                "a try on the judge screens nothing, so it takes no --trials; `harness tune` does"
            )
        return try_file(self._project(name), request, remote or self._target, self._observer)

    def files(self, variant: VariantName) -> Sequence[Path]:
        """Its own file, and then those that are inlined into it, as far as they can be read."""
        name = _name(variant)
        return editing.files(self._project(name), name)

    def profile(
        self,
        a: VariantName,
        b: VariantName | None = None,
        shapes: Shapes = None,
        config: Mapping[str, Setting] | None = None,
    ) -> "ProfileResult":
        """Where its time goes and what to try, or what changed from A to B."""
        from harness.profiler.variants import profile

        names = _names(a, b)
        project = self._project(*names)
        return profile(project, names, self._target, _listed(shapes), _values(config), self._observer)

    def check(
        self,
        variant: VariantName,
        shapes: Shapes = None,
        config: Mapping[str, Setting] | None = None,
        *,
        gpu: str | None = None,
        seeds: int | None = None,
    ) -> "CheckResult":
        """Verifies it on the tests and shapes: with `config`, or else as written and at its tuned best.

        With `gpu`, it does all that this machine can for that GPU of the judge's. `seeds` is the number of
        inputs of each family.
        """
        from harness.checking.check import check

        name = _name(variant)
        return check(self._project(name), name, self._target, _listed(shapes), _values(config), gpu, seeds)

    def compare(
        self,
        a: VariantName,
        b: VariantName,
        shapes: Shapes = None,
        *,
        run: bool = False,
        time: float | None = None,
        device: str | None = None,
        diff: bool = False,
        gpu: str | None = None,
        max_submissions: int | None = None,
        force: bool = False,
        yes: bool = False,
    ) -> "CompareResult":
        """Whether B is faster than A: from the store, or with `run` by measuring both.

        The last four arguments are for `kernelbot`.
        """
        from harness.search.compare import Comparer
        from harness.search.stopping import COMPARE

        if run and device:
            raise UserError("--device picks stored results, and --run measures here; use --target with --run")
        if not run and (gpu or max_submissions is not None):
            raise UserError("--gpu and --max-submissions are for --run; --device picks stored results")
        remote = self._remote(gpu, max_submissions, force, yes, time)
        comparer = Comparer(self._project(*_names(a, b)), (_name(a), _name(b)), _listed(shapes), diff)
        if not run:
            return comparer.from_store(device)
        if remote:
            from harness.remote.comparing import compare_remotely

            return self._ended(compare_remotely(comparer, COMPARE, remote, self._observer))
        rule = replace(COMPARE, seconds=time or COMPARE.seconds)
        return self._ended(comparer.by_racing(rule, self._target, self._observer))

    def history(
        self,
        variant: VariantName | None = None,
        shapes: Shapes = None,
        *,
        search: str = "",
        device: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        csv: StrPath | None = None,
    ) -> "History | VariantHistory":
        """Of all the variants, or in more detail of one. A time without a zone is in UTC."""
        from harness.history import detail, reading

        filters, path = reading.Filters(device, _listed(shapes), since, until), Path(csv) if csv else None
        if variant:
            return detail.detail(self._project(_name(variant)), _name(variant), filters, path)
        return reading.history(self._project(), filters, search, path)

    def report(
        self,
        output: StrPath = "report.html",
        shapes: Shapes = None,
        *,
        device: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> "ReportResult":
        """Writes the history as one HTML page."""
        from harness.history.reading import Filters
        from harness.history.report.page import write_report

        filters = Filters(device, _listed(shapes), since, until)
        return write_report(self._project(), filters, Path(output), self._observer.note)

    def import_(
        self,
        *paths: StrPath,
        variant: VariantName | None = None,
        gpu: str | None = None,
        from_kernelbot: bool = False,
    ) -> "ImportResult":
        """Takes in variants, saved popcorn output and tables, or else the user's submissions on KernelBot."""
        from harness.importer.importing import take_in

        linked, files = _name(variant) if variant else None, [Path(path) for path in paths]
        return take_in(self._project(), files, linked, gpu, from_kernelbot, self._observer.note)

    def assemble(
        self, gpu: str | None = None, output: StrPath = "assembled.py", *, verify: bool = True
    ) -> "AssembleResult":
        """Merges the best of each shape into one file, and runs that if this machine has the GPU."""
        from harness.assemble.saving import assemble_file

        own = self._target.options
        options = TargetOptions("auto", own.jobs, own.limits, own.devices) if verify else None
        return assemble_file(self._project(), gpu, Path(output), options, self._observer)

    def submit(
        self,
        variant: VariantName | None = None,
        mode: str = "test",
        gpu: str | None = None,
        leaderboard: str | None = None,
        *,
        dry_run: bool = False,
        output: StrPath | None = None,
        yes: bool = False,
        force: bool = False,
        logs: bool = False,
        wait: float = math.inf,
        shape: str | None = None,
        benchmark_index: int | None = None,
        ncu_kernel_name: str | None = None,
        ncu_kernel_name_base: str | None = None,
        ncu_launch_count: int | None = None,
        on_checked: Callable[["SubmitResult"], None] = lambda _: None,
    ) -> "SubmitResult":
        """Sends a file or a variant, or by default the assembled best. A ranked submission needs `yes`.

        `shape`, `benchmark_index` and the `ncu_` arguments narrow a profile.
        `on_checked` hears what the checks found, before anything is sent.
        """
        from harness.assemble.assembly import save_code
        from harness.kernelbot.client import Capture
        from harness.submit import submitting
        from harness.submit.profiling import with_capture
        from harness.submit.submission import pack

        wanted = _name(variant) if variant else None
        path = submitting.checked_output(output, wanted, dry_run)
        project = self._project(*_names(variant), board=leaderboard, to_send=True)
        capture = Capture(benchmark_index, ncu_kernel_name, ncu_kernel_name_base, ncu_launch_count)
        packed = pack(project, wanted, mode, gpu, leaderboard)
        submission = with_capture(project.problem, packed, capture, shape)
        if not dry_run:
            flags = {"yes": yes, "force": force, "logs": logs}
            return submitting.saved(
                submitting.send(project, submission, self._observer, on_checked, **flags, wait_s=wait), path
            )
        on_checked(result := submitting.dry_run(project, submission, force, self._observer))
        if path:
            save_code(project, path, submission.upload.source, submission.parts)
        return result

    def resume(
        self,
        *,
        output: StrPath | None = None,
        wait: float = math.inf,
        on_verdict: Callable[["SubmitResult"], None] = lambda _: None,
    ) -> "ResumeResult":
        """`submit --resume`: finishes what earlier calls left in the queue."""
        from harness.submit import submitting

        path = submitting.checked_output(output, None, dry_run=False)
        return submitting.saved(submitting.resume(self._project(), self._observer, on_verdict, wait), path)

    def status(
        self,
        gpu: str | None = None,
        leaderboard: str | None = None,
        *,
        limit: int = 10,
        cancel: str | None = None,
    ) -> "StatusResult":
        """My submissions, the queue and the board. `cancel` first takes that entry out of the queue."""
        from harness.submit import status

        project = self._project()
        if cancel is not None:
            status.cancel(project, cancel)
        return status.status(project, leaderboard, gpu, limit, self._observer.note)

    def list_submissions(self, leaderboard: str | None = None, *, limit: int = 50) -> "SubmissionList":
        """Mine, newest first: on that board, or on all."""
        from harness.kernelbot.submissions import list_submissions

        return list_submissions(leaderboard, limit)

    def show_submission(
        self, submission_id: int, *, code: bool = True, output: StrPath | None = None
    ) -> "ShownSubmission":
        """One of mine, with its runs. `output` gets its code."""
        from harness.kernelbot.submissions import show

        return show(submission_id, code, Path(output) if output else None)

    def delete_submission(self, submission_id: int, *, yes: bool = False) -> "DeleteResult":
        """Deletes it from KernelBot for good, which needs `yes`. Its results stay in the workspace."""
        from harness.kernelbot.submissions import delete

        return delete(submission_id, lambda _, question: yes or self._observer.confirm(question))

    def join(self, code: str) -> "JoinResult":
        """Claims an invite to closed boards."""
        from harness.kernelbot.login import join

        return join(code)

    def pull(self, board: str, name: str | None = None) -> "PullResult":
        """Makes a problem folder and a starter variant from a board on KernelBot."""
        from harness.authoring.setup import pull

        return pull(self._workspace, board, name)

    def doctor(self, *, self_test: bool = False) -> "DoctorResult":
        """What this machine can do. `self_test` also builds, verifies and times every variant."""
        from harness.checking.doctor import DoctorResult, examine
        from harness.checking.self_test import run_self_test

        findings = examine(self._workspace.cache(), self._target.options.target)
        tested = run_self_test(self._project(), self._target, self._observer) if self_test else None
        return DoctorResult(findings, tested)

    def _remote(
        self, gpu: str | None, max_submissions: int | None, force: bool, yes: bool, time: float | None
    ) -> "Remote | None":
        """The judge's options, which any other target refuses."""
        if (options := self._target.options).target == JUDGE:
            from harness.remote.series import Remote

            if self._problem:
                self._project().board()
            return Remote(gpu, max_submissions, force, yes, time or math.inf)
        if gpu not in (None, options.gpu) or max_submissions is not None:
            raise UserError("--gpu and --max-submissions are for the judge; add --target kernelbot")
        return None

    def _ended(self, result: _Measuring) -> _Measuring:
        if result.interrupted or result.error:
            self.close()
        if result.interrupted:
            raise Interrupted(result)
        return result

    def _discovered(self, names: Sequence[str], shapes: str | None) -> Sequence[str]:
        from harness.discovery.knobs import to_tune

        if not names:
            raise UserError("--discover needs a file to look at; add --variant FILE")
        select_shapes(self._project(*names).problem, shapes)  # a mistyped command should write nothing
        return [to_tune(self._project(*names), name, self._observer.note) for name in names]

    def _hint_at_discovery(self, names: Sequence[str], shapes: str | None, gpu: str | None) -> None:
        from harness.discovery.knobs import hints

        where = self._target.options
        given = {
            "--shape": shapes,
            "--target": where.target != "auto" and where.target,
            "--gpu": gpu,
            "--devices": ",".join(where.devices),
            "--scheduler": where.scheduler,
            "--tls": where.tls,
            "--host": where.host,
            "--python": where.python,
        }
        options = [word for flag, value in given.items() if value for word in (flag, str(value))]
        for hint in hints(self._project(*names), names, options):
            self._observer.note(hint)

    def _project(self, *names: str, board: str | None = None, to_send: bool = False) -> Project:
        problem, file = self._problem, next(map(Path, filter(os.path.isfile, names)), None)
        if not problem and (file or board):
            from harness.api.which_problem import implied_problem

            problem = implied_problem(self._workspace, file, board, to_send)
        return Project(self._workspace, find_problem(self._workspace, problem))


def _name(variant: VariantName) -> str:
    return variant.name if isinstance(variant, editing.NewVariant) else os.fspath(variant)


def _names(*variants: VariantName | None) -> Sequence[str]:
    return [_name(variant) for variant in variants if variant is not None]


def _values(config: Mapping[str, Setting] | None) -> Config:
    return {name: as_value(setting) for name, setting in (config or {}).items()}


def _listed(shapes: Shapes) -> str | None:
    return shapes if isinstance(shapes, str | None) else ",".join(shapes)
