"""The knobs that a variant has or could have, and the marked copy that `--discover` tunes."""

import contextlib
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.discovery.copies import copies_of, write_copy
from harness.discovery.proposal import Proposal, Unmarked, propose
from harness.errors import UserError
from harness.project import Project
from harness.public import Record
from harness.variants.copies import made_from
from harness.variants.knobs import Knob
from harness.variants.literals import Setting
from harness.variants.registry import natural_order
from harness.variants.variant import Variant

_MOST_HINTS = 3
IF_SAFE = "Mark any of these that changes speed alone, as in `# tune: True, False`."
BY_HAND = "You can mark a constant yourself, as in `TILE = 64  # tune: 32, 64, 128`."


@dataclass(frozen=True)
class FoundKnob:
    name: str
    file: Path
    line: int
    shapes: list[str]  # that it is tied to, if any
    default: Setting
    values: list[Setting] | str  # a very long range is given as `LOW..HIGH`
    tried: list[Setting]  # the other values that files much like it have there
    reason: str
    marked: bool  # in the variant itself


@dataclass(frozen=True)
class MarkedCopy:
    name: str
    path: Path
    written: bool  # by this call. Otherwise it was there, and keeps any edits


@dataclass(frozen=True)
class KnobsResult(Record):
    variant: str
    path: Path
    knobs: list[FoundKnob]
    constraints: list[str]  # those that it has, and those that a marked copy would gain
    copy: MarkedCopy | None
    unmarked: list[Unmarked]


def knobs(
    project: Project,
    wanted: str,
    write: bool,
    watch: Callable[[Variant], Mapping[str, set[str]]] | None = None,
) -> KnobsResult:
    """`watch` gives the knobs that each shape cannot reach. A marked copy has those too, for other cards."""
    variant = project.variant(wanted)
    proposal = _proposal(project, variant)
    by_mark: dict[object, list[Knob]] = {}
    unreached = watch(proposal.marked) if watch and proposal.marked.knobs else {}
    for knob in proposal.marked.knobs:
        names = [knob.shape] if knob.shape else [shape.name for shape in project.problem.shapes]
        if all(knob.name in unreached.get(name, ()) for name in names):
            continue
        by_mark.setdefault((knob.path, knob.line, knob.name, knob.start, knob.values), []).append(knob)
    found = [_found(same, proposal) for same in by_mark.values()]
    copy = _existing_copy(project, variant) or (_new_copy(project, proposal) if write else None)
    left_out = {knob.name for knob in proposal.marked.knobs} - {knob.name for knob in found}
    gained = (text for text in proposal.constraints if left_out.isdisjoint(re.findall(r"\w+", text)))
    constraints = [*(rule.text for rule in variant.constraints), *gained]
    return KnobsResult(variant.label, variant.path, found, constraints, copy, list(proposal.unmarked))


def to_tune(project: Project, wanted: str, note: Callable[[str], None]) -> str:
    """The variant's marked copy, or the variant itself if there is nothing to add to it."""
    variant = project.variant(wanted)
    problem, board = project.problem, variant.header.directives.get("leaderboard", "").strip()
    if board and board != problem.leaderboard:
        note(
            f"{wanted} is for the board {board}, but it is tuned on the problem {problem.name}. "
            f"If that is wrong, run `harness pull {shlex.quote(board)}` first, or pass --problem."
        )
    if copy := _existing_copy(project, variant):
        note(f"Tuning {copy.name}, the marked copy of {wanted}, with any edits that you made to it.")
        return str(copy.path)
    proposal, earlier = _proposal(project, variant), copies_of(variant, project.registry)
    if proposal.unmarked:
        places = (f"{setting.name} ({setting.file.name}:{setting.line})" for setting in proposal.unmarked)
        note(f"Left as written, since they may change the answer: {', '.join(places)}. {IF_SAFE}")
    if not (copy := _new_copy(project, proposal)):
        if not variant.knobs:
            note(f"Found no knob in {wanted}, so it is timed as it is. {BY_HAND}")
        return wanted
    names = ", ".join(dict.fromkeys(name for _, _, name in proposal.reasons))
    note(f"Found {names} in {wanted}. Tuning a marked copy, which you may edit: {copy.path}")
    if earlier:
        note(f"{max(earlier).name} was made from other code or marks, and counts as an earlier version.")
    return str(copy.path)


def hints(project: Project, names: Sequence[str], options: Sequence[str]) -> Iterator[str]:
    """For the variants without marks. `options` are those that the command would need again."""
    if not names:  # among marked variants, one without marks is a baseline
        variants = project.registry.variants()
        is_any_marked = any(variant.knobs for variant in variants)
        names = [] if is_any_marked else [variant.name for variant in variants[-_MOST_HINTS:]]
    for wanted in names:
        with contextlib.suppress(UserError):  # it is for tuning to say what is wrong
            if (variant := project.variant(wanted)).knobs:
                continue
            count = 0 if made_from(variant.header) else len(propose(variant, project.problem).reasons)
            command = shlex.join(["harness", "tune", "--variant", wanted, "--discover", *options])
            advice = f"To tune the {count} knob{'s' * (count > 1)} that it could have, run `{command}`."
            yield f"{wanted} has no marks, so it has one configuration. {advice if count else BY_HAND}"


def _proposal(project: Project, variant: Variant) -> Proposal:
    """A mark that is missing from a copy is one that the user took out."""
    return (
        Proposal(variant, variant, {}, {}, ())
        if made_from(variant.header)
        else propose(variant, project.problem, project.registry)
    )


def _existing_copy(project: Project, variant: Variant) -> MarkedCopy | None:
    current = (path for path, is_current in copies_of(variant, project.registry).items() if is_current)
    path = next(current, None)
    return MarkedCopy(project.registry.name_of(path), path, written=False) if path else None


def _new_copy(project: Project, proposal: Proposal) -> MarkedCopy | None:
    if not proposal.texts:
        return None
    path = write_copy(proposal, project.registry)[0]
    return MarkedCopy(project.registry.name_of(path), path, written=True)


def _found(same: list[Knob], proposal: Proposal) -> FoundKnob:
    knob, shapes = same[0], [tied.shape for tied in same if tied.shape]
    mark = knob.path, knob.line, knob.name
    reason = proposal.reasons.get(mark)
    tried = sorted(proposal.tried.get(mark, []), key=lambda value: natural_order(repr(value)))
    values = knob.setting(knob.default), knob.listed, tried
    return FoundKnob(knob.name, knob.path, knob.line, shapes, *values, reason or "has a mark", reason is None)
