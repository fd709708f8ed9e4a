"""From a variant to the knobs that it could have, and its files with those knobs marked."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.discovery import roles
from harness.discovery.agreement import leaders
from harness.discovery.c_limits import limits
from harness.discovery.c_program import CProgram
from harness.discovery.c_reach import CReach
from harness.discovery.c_sites import CSites
from harness.discovery.fixed import is_fixed
from harness.discovery.marking import MarkableText, NewMark, listed
from harness.discovery.options import option_sites
from harness.discovery.python_flow import Flow
from harness.discovery.python_reach import Reach
from harness.discovery.python_sites import PythonSites
from harness.discovery.shapes import ShapeRules
from harness.discovery.sites import Site
from harness.discovery.tried import Tried, Varied, literals_of_relatives, tried_values, varied_numbers
from harness.discovery.triton_sites import triton_sites
from harness.errors import UserError
from harness.files import line_at, read_text
from harness.records import Problem, Shape
from harness.source.c_tree import CTree, embedded_trees
from harness.source.text import PythonText
from harness.variants.copies import ADDED
from harness.variants.literals import Setting, plain_name
from harness.variants.marks import written_marks
from harness.variants.registry import Registry
from harness.variants.sources import C_SUFFIXES, Sources
from harness.variants.variant import MAX_KNOBS, Variant, load_variant, source_files

MOST_KNOBS_A_SHAPE = 24  # a search of minutes learns little about more
_MOST_SITES = 2_000  # comparing them takes quadratic time


@dataclass(frozen=True)
class Unmarked:
    """A setting that may change the answer, which only the user can judge."""

    name: str
    file: Path
    line: int
    default: Setting
    reason: str


@dataclass(frozen=True)
class Proposal:
    original: Variant
    marked: Variant  # as it would be if its files had these texts
    texts: Mapping[Path, str]  # of the files that gain a mark
    reasons: Mapping[tuple[Path, int, str], str]  # for each new knob, by its file, line and name
    constraints: Sequence[str]
    tried: Tried = field(default_factory=dict)
    unmarked: Sequence[Unmarked] = ()


def propose(variant: Variant, problem: Problem, relatives: Registry | None = None) -> Proposal:
    """With `relatives`, each new knob also gets the values that they have tried."""
    try:
        return _propose(variant, problem, relatives)
    except RecursionError:
        raise UserError("is nested too deeply to look for knobs; mark them yourself", variant.path) from None


def _propose(variant: Variant, problem: Problem, relatives: Registry | None) -> Proposal:
    code = (
        path
        for path in source_files([variant])
        if path == variant.path or path.suffix in (".py", *C_SUFFIXES)
    )
    files = {path: MarkableText(read_text(path), path.suffix not in C_SUFFIXES) for path in code}
    shapes = [shape for shape in problem.shapes if _may_serve(variant, shape)]
    modules = [PythonText(file.text, path) for path, file in files.items() if path.suffix not in C_SUFFIXES]
    trees = [CTree(file.text, path) for path, file in files.items() if path.suffix in C_SUFFIXES]
    trees += [tree for module in modules for tree in embedded_trees(module.text, module.path)]
    program = CProgram(trees)
    literals = literals_of_relatives(variant, relatives) if relatives else {}
    sites = _sites(variant, modules, program, ShapeRules(problem, shapes), varied_numbers(literals))
    free = (site for site in sites if not is_fixed(site, problem, variant.source))
    found, unmarked = [], []
    has_mark = {(knob.path, knob.start) for knob in variant.knobs}
    for site in leaders(list(itertools.islice(free, _MOST_SITES))):
        counts = site.only_counts and all(follower.only_counts for follower, _ in site.followers)
        if not counts and site.role is not roles.MODE:
            found += [site] if _can_vary(site, files, shapes) else []
        elif (site.path, site.start) not in has_mark:
            reason = (roles.COUNT if counts else roles.MODE).reason
            unmarked.append(Unmarked(site.name, site.path, _line(site, files), site.default, reason))
    unmarked.sort(key=lambda setting: (setting.file, setting.line))
    # Headers and `_modules` may serve other kernels, so they count only if its own files have nothing.
    own = [site for site in found if site.path in (variant.path, *variant.reads)]
    knobs = _named(
        _most_promising(own if own or variant.knobs else found, variant, shapes), variant, problem, shapes
    )

    ending = ADDED if any(written_marks(variant.text)) else ""

    def mark(knobs: Sequence[NewMark]) -> tuple[list[NewMark], dict[Path, str], Variant]:
        clauses = [clause for knob in knobs for clause in (knob, *_followers(knob))]
        texts = {
            path: file.with_marks(marks, ending)
            for path, file in files.items()
            if (marks := [clause for clause in clauses if clause.site.path == path])
        }
        marked = load_variant(variant.name, variant.path, problem, Sources(texts)) if texts else variant
        return clauses, texts, marked

    clauses, texts, marked = mark(knobs)
    keys = [(knob.site.path, _line(knob.site, files), knob.name) for knob in knobs]
    if tried := tried_values(marked, literals) if literals else {}:
        clauses, texts, marked = mark(list(map(_widened, knobs, (tried.get(key, []) for key in keys))))
    reasons = {key: _reason(knob.site, files) for key, knob in zip(keys, knobs, strict=True)}
    choices = (knob for knob in knobs if knob.site.role is roles.CHOICE and not knob.site.is_conditional)
    constraints = [f"{knob.name} is not None" for knob in choices]
    if not variant.knobs:  # or else the user has said what is valid
        constraints += limits(program, _tuned_constants(clauses), marked.knobs)
    return Proposal(variant, marked, texts, reasons, list(dict.fromkeys(constraints)), tried, unmarked)


def _widened(knob: NewMark, tried: Sequence[Setting]) -> NewMark:
    site = knob.site
    assert site.role
    values = [
        *site.values,
        *(value for value in tried if value not in site.values and site.role.values(value, site.name)),
    ]
    numbers = [value for value in values if isinstance(value, int)]
    return NewMark(
        site, knob.name, knob.shapes, listed(sorted(numbers) if len(numbers) == len(values) else values)
    )


def _may_serve(variant: Variant, shape: Shape) -> bool:
    return all(rule.holds({}) for rule in variant.space(shape).rules if not rule.knobs)


def _sites(
    variant: Variant, modules: Sequence[PythonText], program: CProgram, rules: ShapeRules, varied: Varied
) -> Iterator[Site]:
    is_for_amd = any(word.startswith(("rocm", "gfx")) for word in variant.requirements.devices)
    c_sites = CSites(program, rules, varied)
    c_reach = CReach(program.trees, ((module, module.nodes) for module in modules if program.trees))
    for tree in program.trees:
        yield from (site for site in c_sites.of(tree) if c_reach.reaches(site.path, site.start))
    for module in modules:
        flow = Flow(module, program.parameters)
        others = (other.text for other in modules if other is not module)
        python = PythonSites(
            flow, Reach(flow, rules, {variant.entry, *re.findall(r"\w+", " ".join(others))}), varied
        )
        yield from triton_sites(flow, python, is_for_amd)
        yield from option_sites(flow, python)
        yield from (site for site in python.literals() if not rules.is_argument(site.name))


def _can_vary(site: Site, files: Mapping[Path, MarkableText], shapes: Sequence[Shape]) -> bool:
    """It settles the site's values. A group is marked whole or not at all."""
    assert site.role
    own = [shape for shape in shapes if shape.name in site.shapes]
    site.values = site.values or site.role.values(site.default, site.name, own)
    for follower, _ in site.followers:
        if not files[follower.path].line_of(follower):
            follower.name = "same"  # its line may give its name to another literal
    members = [site, *(follower for follower, _ in site.followers)]
    return len(site.values) + site.is_added > 1 and all(
        files[member.path].line_of(member) for member in members
    )


def _most_promising(sites: Sequence[Site], variant: Variant, shapes: Sequence[Shape]) -> list[Site]:
    ordered, ranks = sorted(sites, key=lambda site: (site.path, site.start)), {}
    for index, site in enumerate(ordered):
        assert site.role
        # One whole row of settings is worth more than the block sizes of several.
        repeats = sum(
            other.name == site.name and bool(other.shapes & site.shapes) for other in ordered[:index]
        )
        ranks[site] = site.role.rank + 2 * repeats, len(site.shapes), site.is_added
    room = {shape.name: MOST_KNOBS_A_SHAPE - len(variant.knobs_for(shape)) for shape in shapes}
    chosen: set[Site] = set()
    for site in sorted(ordered, key=ranks.__getitem__):
        if all(room[shape] > 0 for shape in site.shapes) and len(chosen) + len(variant.knobs) < MAX_KNOBS:
            room.update({shape: room[shape] - 1 for shape in site.shapes})
            chosen.add(site)
    return [site for site in ordered if site in chosen]


def _named(
    sites: Sequence[Site], variant: Variant, problem: Problem, shapes: Sequence[Shape]
) -> list[NewMark]:
    """Each is called what the file calls it, with a number if a shape has that name already."""
    taken = {shape.name: {*shape.args, *variant.knobs_for(shape)} for shape in problem.shapes}
    knobs = []
    for site in sites:
        tied = [
            shape.name for shape in shapes if shape.name in site.shapes and len(site.shapes) < len(shapes)
        ]
        numbered = (f"{plain_name(site.name)}_{number}" for number in itertools.count(2))
        first = [site.name] if not re.fullmatch(r"[Ss]\d+", site.name) else []  # it would be read as a shape
        name = next(
            choice
            for choice in itertools.chain(first, numbered)
            if all(choice not in taken[shape] for shape in tied or taken)
        )
        for shape in tied or taken:
            taken[shape].add(name)
        knobs.append(NewMark(site, name, tied, listed(site.values)))
    return knobs


def _followers(knob: NewMark) -> Iterator[NewMark]:
    for site, times in knob.site.followers:
        multiple = f"{times} * {knob.name}" if times > 1 else knob.name
        yield NewMark(
            site, site.name, knob.shapes, f"= {multiple} - {site.less}" if site.less else f"= {multiple}"
        )


def _tuned_constants(clauses: Sequence[NewMark]) -> dict[str, str]:
    return {
        clause.site.name: clause.values[1:] if clause.values.startswith("=") else clause.name
        for clause in clauses
        if clause.site.language == "c" and not clause.site.scope and not clause.site.twins
    }


def _reason(site: Site, files: Mapping[Path, MarkableText]) -> str:
    assert site.role
    parts = [site.role.reason]
    if site.is_added and site.role is not roles.CHOICE:
        parts.append("the launch leaves it out")
    if others := sorted({(follower.path, _line(follower, files)) for follower, _ in site.followers}):
        places = (f"line {line}" if path == site.path else f"{path.name}:{line}" for path, line in others)
        parts.append(f"kept together with {', '.join(places)}")
    return "; ".join(parts)


def _line(site: Site, files: Mapping[Path, MarkableText]) -> int:
    return line_at(files[site.path].text, site.start)
