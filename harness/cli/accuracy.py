"""What `check`, `try` and `tune` say of a sweep."""

from collections.abc import Callable

from harness.cli.output import Output, knobs
from harness.records import DRAW, Shape
from harness.search.sweeping import Accuracy, Family


def share(used: float | None) -> str:
    return "" if used is None else f"{used:.1%}" if 0 < used < 0.1 else f"{used:.0%}"


def show_families(output: Output, sweeps: list[Accuracy]) -> None:
    rows = [
        (sweep.shape.name, _name(sweep.shape, family), f"{family.seeds:,}", _outcome(family))
        for sweep in sweeps
        for family in sweep.families
        if len(sweep.families) > 1 and (family.message or not family.is_scaled)
    ]
    if rows:
        output.line()
        output.table(("case", "family", ">seeds", ">tolerance used"), rows)


def show_accuracy(output: Output, sweeps: list[Accuracy]) -> None:
    used = [
        f"{share(it.tolerance_used)} on {it.shape.name}" for it in sweeps if it.tolerance_used is not None
    ]
    if used:
        output.line(f"Tolerance used: {', '.join(used)}.")
    show_remarks(output, sweeps, lambda sweep, family: True)


def show_remarks(output: Output, sweeps: list[Accuracy], is_news: Callable[[Accuracy, Family], bool]) -> None:
    """The failures that did not decide the verdict, and what could not be checked."""
    for sweep in sweeps:
        name = sweep.shape.name
        for family in (family for family in sweep.families if family.message and is_news(sweep, family)):
            cause = family.message.partition("\n")[0]
            output.line(f"With {_name(sweep.shape, family)}, {name} is {_outcome(family)}: {cause}", "yellow")
            output.line(f"To repeat it: `{family.repeat}`", "dim")
        if missed := sum(not family.seeds for family in sweep.families):
            advice = "`harness check` with `--seeds 1` runs them all"
            output.line(
                f"{name}: time ran out before {missed} of its families of inputs; {advice}.", "yellow"
            )
    if weakness := next((sweep.checker_accepts for sweep in sweeps if sweep.checker_accepts), None):
        consequence = "so kernels are also held to the reference, at the scale of its output"
        output.line(f"The problem's checker accepts {weakness}, {consequence}.", "yellow")


def _name(shape: Shape, family: Family) -> str:
    changed = shape.changes(family.args)
    return knobs({name: value for name, value in changed.items() if name != DRAW}) or "its own inputs"


def _outcome(family: Family) -> str:
    if family.message:
        return f"wrong, as is {family.excused_by}" if family.excused_by else "wrong"
    return share(family.tolerance_used) or ("right" if family.seeds else "not run")
