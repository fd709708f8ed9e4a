"""From who serves which case, to the sections of one file; or why those cannot share a file."""

import ast
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from harness.assemble.extensions import build_key
from harness.assemble.footprints import Footprints
from harness.kernelbot.runners import import_limit_s
from harness.records import Shape, Value
from harness.results.index import ResultsIndex
from harness.results.result import Result
from harness.source.text import PythonText
from harness.variants.variant import Variant

ANY_INPUT = Shape("", {})
Values = dict[tuple[str | None, str], Value]  # by the knob's shape and name
_WITH_TORCH_HEADERS_S, _WITHOUT_S = 45.0, 3.0  # for a build that was never timed from cold
_IMPORTING_TORCH_S = 5.0


@dataclass(frozen=True, eq=False)
class Part:
    """A candidate in the place where it serves. Without a shape, it serves only inputs that are not timed."""

    result: Result
    shape: Shape | None
    values: Values
    counts: bool = True  # or else it only keeps the evaluator going, and may as well be slow or wrong

    @property
    def variant(self) -> Variant:
        return self.result.variant

    @cached_property
    def source(self) -> str:
        return self.variant.with_values(self.values)

    @cached_property
    def common(self) -> tuple[object, ...]:
        """Equal for parts that differ only in knobs that are tied to shapes."""
        knobs = (knob for knob in self.variant.knobs if knob.shape is None)
        return self.variant, *(self.values.get((None, knob.name), knob.default) for knob in knobs)

    @property
    def is_as_written(self) -> bool:
        return self.result.config == self.variant.complete(self.shape or ANY_INPUT, {})

    def on(self, shape: Shape) -> Result:
        """The same candidate for another shape, where it has not been measured."""
        common = {name: value for (tie, name), value in self.values.items() if tie is None}
        return Result(self.variant, self.variant.complete(shape, common))


@dataclass(eq=False)
class Section:
    source: str
    parts: list[Part] = field(default_factory=list)

    @property
    def variant(self) -> Variant:
        return self.parts[0].variant

    @property
    def is_timed(self) -> bool:
        return any(part.shape for part in self.parts)


class Arranger:
    def __init__(self, index: ResultsIndex, is_for_judge: bool) -> None:
        self._index, self._footprints = index, Footprints(index)
        self._limit_s = import_limit_s() - _IMPORTING_TORCH_S if is_for_judge else float("inf")
        self._clash = functools.cache(self._find_clash)
        self._build_s = functools.cache(functools.partial(recorded_build_s, index))

    def part(self, result: Result, shape: Shape | None = None) -> Part:
        """Other shapes' knobs get the values that they had when it was measured, since it may read them."""
        variant, name = result.variant, shape and shape.name
        values: Values = {}
        if result.rows and any(knob.shape not in (None, name) for knob in variant.knobs):
            measured = self._index.registry.version(variant.name, result.rows[-1].details.get("source", ""))
            values = {(knob.shape, knob.name): knob.default for knob in (measured or variant).knobs}
        own = (knob for knob in variant.knobs if knob.shape in (None, name))
        values |= {(knob.shape, knob.name): result.config.get(knob.name, knob.default) for knob in own}
        return Part(result, shape, values)

    def arrange(self, parts: Sequence[Part]) -> list[Section] | str:
        """Each part gets the very text that was measured, unless only a shared section lets them coexist."""
        for shares_all in (False, True):
            sections = self._sections(parts, shares_all)
            for section, other in itertools.permutations(sections, 2):
                pair = section.source, section.variant, other.source, other.variant
                if any(part.counts for part in other.parts) and (cause := self._clash(*pair, other.is_timed)):
                    return cause
            if (seconds := self.build_s(sections)) <= self._limit_s:
                return sections
        limit = f"the judge ends an import after {import_limit_s():.0f} s"
        return f"the file's builds would take about {seconds:.0f} s, and {limit}"

    def fits(self, parts: Sequence[Part]) -> bool:
        return not isinstance(self.arrange(parts), str)

    def first_to_fit(self, parts: Sequence[Part], options: Iterable[Part]) -> Part | None:
        return next((option for option in options if self.fits([*parts, option])), None)

    def build_s(self, sections: Sequence[Section]) -> float:
        builds = {
            build_key(section.source) or section.source: self._build_s(section.variant)
            for section in sections
        }
        return sum(builds.values())

    def _sections(self, parts: Sequence[Part], shares_all: bool) -> list[Section]:
        groups: dict[object, list[Part]] = {}
        for part in parts:
            groups.setdefault(part.common, []).append(part)
        sections: dict[tuple[Variant, str], Section] = {}
        for group in groups.values():
            shared = self._shared_text(group, shares_all)
            for part in group:
                text = shared or part.source
                sections.setdefault((part.variant, text), Section(text)).parts.append(part)
        return list(sections.values())

    def _shared_text(self, group: list[Part], even_if_needless: bool) -> str | None:
        variant, texts = group[0].variant, dict.fromkeys(part.source for part in group)
        pairs = itertools.permutations(texts, 2)
        if len(texts) < 2 or not (
            even_if_needless or any(self._clash(a, variant, b, variant, True) for a, b in pairs)
        ):
            return None
        shapes = {part.shape.name for part in group if part.shape}
        tied = {knob.shape for knob in variant.knobs}
        if any(not part.shape or part.shape.name not in tied for part in group) and _may_reach_others(
            variant
        ):
            return None  # a case without knobs of its own may well read another's
        values = dict(group[0].values)
        for part in group:
            values |= {
                key: value for key, value in part.values.items() if part.shape and key[0] == part.shape.name
            }
        return variant.with_values(values) if variant.can_share(values, shapes) else None

    def _find_clash(
        self, text: str, variant: Variant, other_text: str, other: Variant, is_timed: bool
    ) -> str:
        own, others = self._footprints.of(text, variant), self._footprints.of(other_text, other)
        if noticed := sorted(effect.words for effect in own.effects if others.notices(effect, is_timed)):
            whom = "its other configurations" if other is variant else other.label
            return f"{variant.label} {noticed[0]}, which would affect {whom}"
        return ""


def recorded_build_s(index: ResultsIndex, variant: Variant) -> float:
    """What importing it takes with nothing cached. A cached build is recorded as almost nothing."""
    rows = [row for row in index.of_variant(variant.name) if row.build_s and row.status == "ok"]
    own = [row for row in rows if variant.source_hash in row.extra] or rows
    if not variant.requirements.compiles:
        return max((row.details.get("import_s", 0.0) for row in own if (row.build_s or 0) > 1), default=0.0)
    text = variant.source
    has_headers = "no_implicit_headers" not in text or "<torch/" in text or "<ATen/" in text
    longest_s = max((row.build_s or 0.0 for row in own), default=0.0)
    guess_s = _WITH_TORCH_HEADERS_S if has_headers else _WITHOUT_S
    return longest_s if longest_s > guess_s / 4 else guess_s


@functools.cache
def _may_reach_others(variant: Variant) -> bool:
    """Whether a tied knob is a plain constant, serves a range, or is in a table that lends its entries."""
    module = PythonText(variant.source, variant.path)
    lenders = {name for node in module.nodes for name in _lending_tables(node)}
    places = [start for start, knob in variant.knob_positions if knob.shape]
    spans = [module.replace(node, "") for top in module.tree.body for node in _open_to_all(top, lenders)]
    return any(span.start <= start < span.end for start in places for span in spans)


def _open_to_all(top: ast.stmt, lenders: set[str]) -> Iterator[ast.stmt]:
    if isinstance(top, ast.Assign | ast.AnnAssign) and isinstance(top.value, ast.Constant | ast.UnaryOp):
        yield top
    for node in ast.walk(top):
        match node:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if name in lenders:
                yield node
            case ast.If(test, body, orelse):
                yield from body if _is_range(test) else ()
                yield from (statement for statement in orelse if not isinstance(statement, ast.If))


def _lending_tables(node: ast.AST) -> Iterator[str]:
    """Those that are searched for a near entry, or of which one entry is the default."""
    searched: list[ast.expr] = []
    match node:
        case ast.Call(ast.Name("min" | "max"), [table]) | ast.Call(ast.Name("next"), [table, *_]):
            searched = [table]
        case ast.For(iter=table, body=[ast.If(test), *_]) if _is_range(test):
            searched = [table]
        case ast.Call(ast.Attribute(attr="get"), [_, default]) | ast.BoolOp(ast.Or(), [_, default]):
            searched = [default]
    return (name.id for part in searched for name in ast.walk(part) if isinstance(name, ast.Name))


def _is_range(test: ast.expr) -> bool:
    return any(isinstance(node, ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Mod) for node in ast.walk(test))
