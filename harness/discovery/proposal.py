"""From a variant to the knobs that it could have, and its files with those knobs marked."""

import ast
import contextlib
import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.discovery import roles
from harness.discovery.agreement import leaders
from harness.discovery.c_program import CProgram
from harness.discovery.c_sites import CSites
from harness.discovery.c_tree import CTree, embedded_trees
from harness.discovery.marking import Clause, MarkableText, listed
from harness.discovery.python_flow import Flow
from harness.discovery.python_reach import Reach
from harness.discovery.python_sites import PythonSites
from harness.discovery.shapes import ShapeRules, plain
from harness.discovery.sites import Site
from harness.discovery.triton_sites import triton_sites
from harness.errors import UserError
from harness.files import line_at, read_text
from harness.records import Problem, Shape
from harness.source_text import PythonText
from harness.variants.literals import plain_name
from harness.variants.sources import C_SUFFIXES, Sources
from harness.variants.variant import MAX_KNOBS, Variant, load_variant, source_files

MOST_KNOBS_A_SHAPE = 24  # a search of minutes learns little about more
_MOST_RANKED = 2_000
# How many values share a scale in these formats. Files often call that just `BLOCK`.
_SCALE_BLOCKS = {"mxfp": 32, "e8m0": 32, "nvfp4": 16}


@dataclass(frozen=True)
class Proposal:
    original: Variant
    marked: Variant  # as it would be if its files had these texts
    texts: Mapping[Path, str]  # of the files that gain a mark
    reasons: Mapping[tuple[Path, int, str], str]  # for each new knob, by its file, line and name
    constraints: Sequence[str]


def propose(variant: Variant, problem: Problem) -> Proposal:
    """Headers and `_modules` may serve other kernels, so they count only if its own files have nothing."""
    texts = {path: read_text(path) for path in source_files([variant]) if path.suffix in (".py", *C_SUFFIXES)}
    texts[variant.path] = read_text(variant.path)
    shapes = [shape for shape in problem.shapes if _may_serve(variant, shape)]
    try:
        sites = [
            site for site in _sites(variant, problem, shapes, texts) if not _is_fixed(site, problem, variant)
        ]
    except RecursionError:
        raise UserError("is nested too deeply to look for knobs; mark them yourself", variant.path) from None
    files = {path: MarkableText(text, path.suffix not in C_SUFFIXES) for path, text in texts.items()}
    found = []
    for site in leaders(sites):
        assert site.role
        own = [shape for shape in shapes if shape.name in site.shapes]
        site.values = site.values or site.role.values(site.default, site.name, own)
        members = [site, *(follower for follower, _ in site.followers)]
        if len(site.values) > 1 and all(files[one.path].line_of(one) for one in members):
            found.append(site)
    in_own_files = [site for site in found if site.path in (variant.path, *variant.reads)]
    chosen = _most_promising(in_own_files if in_own_files or variant.knobs else found, variant, shapes)
    return _marked(variant, problem, chosen, files, shapes)


def _may_serve(variant: Variant, shape: Shape) -> bool:
    return all(rule.holds({}) for rule in variant.space(shape).rules if not rule.knobs)


def _sites(
    variant: Variant, problem: Problem, shapes: Sequence[Shape], texts: Mapping[Path, str]
) -> Iterator[Site]:
    rules = ShapeRules(problem, shapes)
    modules = [PythonText(text, path) for path, text in texts.items() if path.suffix not in C_SUFFIXES]
    trees = [CTree(text, path) for path, text in texts.items() if path.suffix in C_SUFFIXES]
    trees += [tree for module in modules for tree in embedded_trees(module.text, module.path)]
    program = CProgram(trees)
    is_for_amd = any(word.startswith(("rocm", "gfx")) for word in variant.requirements.devices)
    for module in modules:
        flow = Flow(module, program.parameters)
        elsewhere = {
            word for other in modules if other is not module for word in re.findall(r"\w+", other.text)
        }
        python = PythonSites(flow, Reach(flow, rules, elsewhere))
        yield from (site for site in python.literals() if not rules.is_argument(site.name))
        yield from triton_sites(flow, python, is_for_amd)
    c_sites = CSites(program, rules)
    for tree in trees:
        yield from c_sites.of(tree)


def _is_fixed(site: Site, problem: Problem, variant: Variant) -> bool:
    """Whether a block is the number format's, or one that the problem's own reference defines."""
    if site.role is not roles.TILE:
        return False
    defined = _blocks_of(problem.files.get("reference.py", ""))
    if roles.words_of(site.name) not in ("block", "block size", "blk", "blocksize"):
        return (plain(site.name), site.default) in defined
    sizes = [size for word, size in _SCALE_BLOCKS.items() if word in variant.source.lower()]
    return site.default in (*sizes, *(size for _, size in defined))


@functools.lru_cache(8)
def _blocks_of(reference: str) -> frozenset[tuple[str, object]]:
    found = set()
    with contextlib.suppress(UserError):
        for statement in PythonText(reference, Path()).tree.body:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    parts = value.elts if isinstance(value, ast.Tuple) else [value]
                    sizes = [part.value for part in parts if isinstance(part, ast.Constant)]
                    found |= {(plain(name), size) for size in sizes if roles.role_of(name) is roles.TILE}
    return frozenset(found)


def _most_promising(sites: Sequence[Site], variant: Variant, shapes: Sequence[Shape]) -> list[Site]:
    room = {shape.name: MOST_KNOBS_A_SHAPE - len(variant.knobs_for(shape)) for shape in shapes}

    def priority(site: Site) -> tuple[int, int, bool]:
        """One whole row of settings is worth more than the block sizes of several."""
        earlier = (
            one for one in sites[: sites.index(site)] if one.name == site.name and one.shapes & site.shapes
        )
        return (
            (site.role.rank if site.role else 0) + 2 * sum(1 for _ in earlier),
            len(site.shapes),
            site.is_added,
        )

    sites, chosen = sorted(sites, key=lambda one: (one.path, one.start))[:_MOST_RANKED], []
    for site in sorted(sites, key=priority):
        if all(room[shape] > 0 for shape in site.shapes):
            room.update({shape: room[shape] - 1 for shape in site.shapes})
            chosen.append(site)
    return sorted(chosen[: MAX_KNOBS - len(variant.knobs)], key=lambda one: (one.path, one.start))


def _marked(
    variant: Variant,
    problem: Problem,
    sites: Sequence[Site],
    files: Mapping[Path, MarkableText],
    shapes: Sequence[Shape],
) -> Proposal:
    everywhere = {shape.name for shape in problem.shapes}
    taken = {
        (knob.name, shape) for knob in variant.knobs for shape in ([knob.shape] if knob.shape else everywhere)
    }
    taken |= {(name, shape.name) for shape in problem.shapes for name in shape.args}
    clauses, reasons, constraints = [], {}, []
    for site in sites:
        assert site.role
        tied = (
            [shape.name for shape in shapes if shape.name in site.shapes]
            if len(site.shapes) < len(shapes)
            else []
        )
        names = itertools.chain(
            [site.name], (f"{plain_name(site.name)}_{number}" for number in itertools.count(2))
        )
        name = next(one for one in names if taken.isdisjoint((one, shape) for shape in tied or everywhere))
        taken |= {(name, shape) for shape in tied or everywhere}
        clauses.append(Clause(site, name, tied, listed(site.values)))
        for follower, times in site.followers:
            formula = f"{f'{times} * ' * (times > 1)}{name}{f' - {follower.less}' * bool(follower.less)}"
            clauses.append(Clause(follower, follower.name, tied, f"= {formula}"))
        lines = sorted({_line(one, files) for one, _ in site.followers})
        together = (
            f"; kept together with line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}" if lines else ""
        )
        left_out = "; the launch leaves it out" if site.is_added and site.role is not roles.CHOICE else ""
        reasons[site.path, _line(site, files), name] = site.role.reason + left_out + together
        if site.role is roles.CHOICE:
            constraints.append(f"{name} is not None")
    texts = {
        path: file.with_marks(own)
        for path, file in files.items()
        if (own := [clause for clause in clauses if clause.site.path == path])
    }
    marked = load_variant(variant.name, variant.path, problem, Sources(texts)) if texts else variant
    return Proposal(variant, marked, texts, reasons, constraints)


def _line(site: Site, files: Mapping[Path, MarkableText]) -> int:
    return line_at(files[site.path].text, site.start)
