"""What a profile on the judge captures: which benchmark, and which kernels."""

from dataclasses import replace

from harness.errors import UserError
from harness.kernelbot.board import Board, remembered_board
from harness.kernelbot.client import KERNEL_NAME_BASES, Capture
from harness.kernelbot.log import match_shape
from harness.problems.folder import select_shapes
from harness.records import Problem
from harness.submit.submission import Submission

_LONGEST_KERNEL_NAME = 1024


def with_capture(problem: Problem, submission: Submission, capture: Capture, shape: str | None) -> Submission:
    """Checks what can be checked without the board. `on_board` then turns the shape into an index."""
    if capture == Capture() and shape is None:
        return submission
    if submission.upload.mode != "profile":
        raise UserError("--shape, --benchmark-index and the --ncu options are for a profile; add --profile")
    if capture.ncu_kernel_name_base not in (None, *KERNEL_NAME_BASES):
        raise UserError(f"--ncu-kernel-name-base must be one of: {', '.join(KERNEL_NAME_BASES)}")
    name = capture.ncu_kernel_name
    if name is not None and not (0 < len(name) <= _LONGEST_KERNEL_NAME and name.isprintable()):
        raise UserError(f"--ncu-kernel-name must be 1 to {_LONGEST_KERNEL_NAME:,} printable characters")
    submission = replace(submission, upload=replace(submission.upload, capture=capture))
    if shape is None:
        return submission
    if capture.benchmark_index is not None:
        raise UserError("--shape and --benchmark-index both choose the benchmark; give one of them")
    if len(shapes := select_shapes(problem, shape)) != 1:
        raise UserError("the judge profiles one shape or all of them; name one, or leave --shape out")
    return replace(submission, profiled=shapes[0])


def on_board(problem: Problem, submission: Submission, board: Board | None = None) -> Submission:
    """The index counts the board's benchmarks, whose order may not be task.yml's.

    The server finds a bad one only after it has spent the quota.
    """
    upload, shape = submission.upload, submission.profiled
    benchmarks = (board and board.benchmarks) or remembered_board(problem, upload.board).benchmarks
    index = upload.capture.benchmark_index
    if shape:
        matches = (n for n, spec in enumerate(benchmarks) if match_shape(spec, [shape]))
        if (index := next(matches, None)) is None:
            raise UserError(f"{upload.board} is not known to run {shape}; choose with --benchmark-index")
    elif index is not None and benchmarks and index >= len(benchmarks):
        raise UserError(f"--benchmark-index must be from 0 to {len(benchmarks) - 1} on {upload.board}")
    capture = replace(upload.capture, benchmark_index=index)
    return replace(submission, upload=replace(upload, capture=capture))
