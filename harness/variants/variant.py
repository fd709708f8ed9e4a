"""A variant: one submission file, its knobs, and the candidates that it renders to."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.errors import UserError
from harness.records import Candidate, Config, Device, Problem, Shape, Value, digest
from harness.source.scopes import binds, global_nodes
from harness.source.text import Edit, PythonText, apply_edits, normalised_source, skeleton
from harness.variants.additions import SLICE
from harness.variants.bases import written_base
from harness.variants.constraints import Constraint
from harness.variants.copies import unmarking
from harness.variants.flatten import flatten
from harness.variants.header import Header, parse_header
from harness.variants.knobs import Knob
from harness.variants.literals import BOOLEAN, NONE, NUMBER, STRING, TUPLE, Setting
from harness.variants.marks import written_marks
from harness.variants.requirements import Requirements, find_requirements
from harness.variants.sources import PLACEHOLDER, Sources
from harness.variants.space import Rule, Space

MAX_KNOBS = 500
MAX_CONSTRAINT_TEXT = 20_000  # in all, since every configuration that is looked at pays for it
MAX_SPACE_DIGITS = 300  # so that a float can hold the size of any space
# In a skeleton. A judge's eval.py imports the name from `submission`, and is no variant.
_BINDS = (
    r"(?:^|[\t;:])(?:(?:def|class) {name}\b|(?:\w++=)*{name}(?:=(?!=)|:)"
    r"|from\b(?! submission ).*\b{name}\b(?! as))"
)
_LITERAL = rf"(?:\(-(?:{NUMBER})\)|-?(?:{NUMBER})|{STRING}|{BOOLEAN}|None|{TUPLE})"
# What can stand in a knob's place: a literal, or else an added argument, an added slice or nothing.
_VALUES = [
    [re.compile(pattern) for pattern in patterns]
    for patterns in ([_LITERAL], [rf",\w+={_LITERAL}", rf"\w+={_LITERAL},", r"\[\d+:\d+\]", ""])
]


class NotAVariantError(UserError):
    """A Python file that does not define what its problem calls."""


@dataclass(frozen=True, eq=False)
class Variant:
    name: str
    path: Path
    header: Header
    knobs: tuple[Knob, ...]
    constraints: tuple[Constraint, ...]
    requirements: Requirements
    reads: tuple[Path, ...]  # the files that its own text reads
    source: str  # flat, with every knob as written
    knob_positions: tuple[tuple[int, Knob], ...]  # where knobs stand in `source`
    _normalised_source: tuple[str, ...]  # without comments: text, knob number, text, ...
    _marked: tuple[Knob, ...]  # by number: the knobs, and the literals that follow them
    entry: str  # the name that its problem calls
    version: str = ""  # its hash, if it is a stored text or the marked copy of one, and not today's
    _in_force_by_shape: dict[str, list[Knob | None]] = field(default_factory=dict, init=False)
    # A history asks for the same few again and again, and each hashes the whole file.
    _codes: dict[tuple[str, ...], str] = field(default_factory=dict, init=False)

    @property
    def label(self) -> str:
        """What a command takes to mean this very text."""
        return f"{self.name}@{self.version}" if self.version else self.name

    @cached_property
    def source_hash(self) -> str:
        return digest(self.source)

    @cached_property
    def text(self) -> str:
        """What runs and is sent when every knob is as written."""
        return apply_edits(self.source, self._unmarking)

    @cached_property
    def _unmarking(self) -> list[Edit]:
        return unmarking(self.source)

    @cached_property
    def family(self) -> str:
        """A hash that is blind to comments and to the values of knobs."""
        return digest("?".join(self._normalised_source[::2]))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its code and marks, which its marked copy records."""
        knobs = [(knob.name, knob.shape, knob.values) for knob in self.knobs]
        code = normalised_source(PythonText(self.source, self.path))
        return digest(repr([code, knobs, [constraint.text for constraint in self.constraints]]))

    @property
    def normalised(self) -> str:
        """Its code as written, without comments, docstrings and spacing."""
        return "".join(part for part, _ in self.normalised_parts())

    def normalised_parts(self) -> list[tuple[str, Knob | None]]:
        """The pieces of that text, each with the knob whose literal it is."""
        return [
            (_normalised(knob.written), knob)
            if index % 2 and (knob := self._marked[int(part)])
            else (part, None)
            for index, part in enumerate(self._normalised_source)
        ]

    def normalised_at(self, shape: Shape, config: Config) -> str:
        config, parts = self.complete(shape, config), self.normalised_parts()
        values = {knob.place: knob.spell(knob.value_in(config)) for knob in self._in_force(shape) if knob}
        return "".join(_normalised(values.get(knob.place, part)) if knob else part for part, knob in parts)

    def can_give(self, code: str) -> bool:
        """Whether some values of its knobs, listed or not, make it this normalised code."""
        ends = {0}
        for part, knob in self.normalised_parts():
            if not knob:
                ends = {end + len(part) for end in ends if code.startswith(part, end)}
                continue
            literals = (pattern.match(code, end) for end in ends for pattern in _VALUES[bool(knob.frame)])
            ends = {literal.end() for literal in literals if literal}
        return len(code) in ends

    def knobs_for(self, shape: Shape) -> dict[str, Knob]:
        return {knob.name: knob for knob in self.knobs if knob.shape in (None, shape.name)}

    def complete(self, shape: Shape, config: Config) -> Config:
        """The configuration with exactly today's knobs: new ones at their defaults, old ones gone."""
        return {
            knob.name: config.get(knob.name, knob.default)
            for knob in self.knobs
            if knob.shape is None or knob.shape == shape.name
        }

    def settings(self, shape: Shape, config: Config) -> dict[str, Setting]:
        """The configuration with None and tuples as themselves, and not as text."""
        knobs = self.knobs_for(shape)
        return {
            name: knobs[name].setting(value) if name in knobs else value for name, value in config.items()
        }

    def space(self, shape: Shape) -> Space:
        knobs = self.knobs_for(shape)

        def rule(constraint: Constraint) -> Rule:
            return Rule(
                constraint.names & frozenset(knobs), lambda config: constraint.holds({**shape.args, **config})
            )

        domains = {name: knob.values for name, knob in knobs.items()}
        return Space(domains, self.complete(shape, {}), tuple(map(rule, self.constraints_for(shape))))

    def constraints_for(self, shape: Shape) -> list[Constraint]:
        """A constraint on another shape's knob says nothing about this shape."""
        known = self.knobs_for(shape).keys() | shape.args.keys()
        return [constraint for constraint in self.constraints if constraint.names <= known]

    def serves(self, case: Shape, config: Config) -> bool:
        """Whether the file, rendered at this configuration, claims to be right on the case.

        It does with an autotuner's whole list, though a constraint may keep that from being a best.
        """
        lists = (knob.name for knob in self.knobs if knob.frame == SLICE)
        return self.allows(case, config, {name for name in lists if config.get(name, NONE) == NONE})

    def allows(self, case: Shape, config: Config, ignored: Collection[str] = ()) -> bool:
        """Whether the constraints hold, but for those on the `ignored` knobs."""
        values = {**case.args, **self.complete(case, {}), **config}
        known = values.keys() - ignored
        return all(constraint.holds(values) for constraint in self.constraints if constraint.names <= known)

    def skip_reason(self, device: Device) -> str | None:
        """Why it cannot run on this device, if it cannot."""
        if not self.requirements.fits(device.kind, device.arch):
            have = device.kind if device.kind == "cpu" else f"{device.kind} {device.arch}"
            return f"needs {' or '.join(self.requirements.devices)}; the target is {have}"
        return self.requirements.missing(device)

    def edits(self, shape: Shape, config: Config) -> list[Edit]:
        """What puts these values into `source`."""
        config = self.complete(shape, config)
        return [
            Edit(start, start + len(knob.written), knob.spell(value))
            for start, knob in self.knob_positions
            if knob.shape in (None, shape.name) and (value := knob.value_in(config)) != knob.default
        ]

    def with_values(self, values: Mapping[tuple[str | None, str], Value]) -> str:
        """The text with these knobs set, each given by its shape and name. Marks become plain comments."""
        configs = {shape: self._config_of(shape, values) for shape in {knob.shape for knob in self._marked}}
        edits = {
            (start, knob.frame): Edit(start, start + len(knob.written), knob.spell(value))
            for start, knob in self.knob_positions
            if (value := knob.value_in(configs[knob.shape])) != knob.default
        }
        text = apply_edits(self.source, [*edits.values(), *self._unmarking])
        ends = (
            comment.start() + mark.end("word") for comment, marks in written_marks(text) for mark in marks
        )
        return apply_edits(text, [Edit(end, end, "d from") for end in ends] if self._marked else [])

    def can_share(self, values: Mapping[tuple[str | None, str], Value], shapes: Collection[str]) -> bool:
        """Whether one text gives each of these shapes its values. A literal that two share has only one."""
        spelled: dict[object, str] = {}
        for knob in filter(lambda knob: knob.shape in shapes, self._marked):
            text = knob.meaning(knob.value_in(self._config_of(knob.shape, values)))
            if spelled.setdefault(knob.place, text) != text:
                return False
        return True

    def _config_of(self, shape: str | None, values: Mapping[tuple[str | None, str], Value]) -> Config:
        own = (knob for knob in self.knobs if knob.shape in (None, shape))
        return {knob.name: values.get((knob.shape, knob.name), knob.default) for knob in own}

    def code(self, shape: Shape, config: Config) -> str:
        """A hash of what the candidate does on this shape."""
        if len(self._marked) > len(self.knobs):  # a formula needs every knob
            config = self.complete(shape, config)
        literals = tuple(
            [knob.meaning(knob.value_in(config)) if knob else "?" for knob in self._in_force(shape)]
        )
        if literals not in self._codes:
            parts = list(self._normalised_source)
            parts[1::2] = [literals[int(number)] for number in parts[1::2]]
            self._codes[literals] = digest("".join(parts))
        return self._codes[literals]

    def _in_force(self, shape: Shape) -> list[Knob | None]:
        """By number, the knob that sets that place on this shape."""
        if shape.name not in self._in_force_by_shape:
            own = {knob.place: knob for knob in self._marked if knob.shape in (None, shape.name)}
            self._in_force_by_shape[shape.name] = [own.get(knob.place) for knob in self._marked]
        return self._in_force_by_shape[shape.name]

    def render(self, shape: Shape, config: Config) -> Candidate:
        config = self.complete(shape, config)
        source = apply_edits(self.source, [*self.edits(shape, config), *self._unmarking])
        return Candidate(self.name, config, source, self.code(shape, config), self.version)

    @cached_property
    def base(self) -> str | None:
        return written_base(self.header)


def load_variant(name: str, path: Path, problem: Problem, sources: Sources | None = None) -> Variant:
    sources = sources or Sources()
    try:
        flat = flatten(path, sources)
    except RecursionError:
        raise UserError("its code, imports or includes are nested too deeply", path) from None
    for file, error in sources.missing.items():
        if file.parent != path.parent or file.name not in problem.files:
            raise error
    if not _defines(flat, problem.entry.name):
        raise NotAVariantError(
            f"defines no `{problem.entry}`; if it is a helper, start its name with `_`", path
        )
    marked, header = tuple(sources.knobs), parse_header(sources.marked(path, "python"))
    knobs = tuple(knob for knob in marked if not knob.formula)
    _check_shapes(marked, problem)
    _check_knobs(knobs)
    _check_followers(marked, knobs)
    _check_space_sizes(knobs, problem)
    constraints = _constraints(header, path)
    _check_names(constraints, knobs, problem)
    code = normalised_source(flat)
    provided = [file.removesuffix(".py") for file in problem.files]
    requirements = find_requirements(header, flat, code, provided, sources.exists, problem.entry.name)
    at_place: dict[object, list[Knob]] = {}
    for knob in marked:
        at_place.setdefault(knob.place, []).append(knob)
    source, knob_positions = "", []
    for index, part in enumerate(PLACEHOLDER.split(flat.text)):
        if index % 2:
            knob_positions += [(len(source), knob) for knob in at_place[marked[int(part)].place]]
        source += marked[int(part)].written if index % 2 else part
    reads, parts = tuple(dict.fromkeys(sources.reads.get(path, []))), tuple(PLACEHOLDER.split(code))
    return Variant(
        name,
        path,
        header,
        knobs,
        constraints,
        requirements,
        reads,
        source,
        tuple(knob_positions),
        parts,
        marked,
        problem.entry.name,
    )


def _normalised(literal: str) -> str:
    """As it would be spelt in normalised code if it had no mark."""
    return literal.replace("'", '"').replace(", ", ",")


def _defines(module: PythonText, name: str) -> bool:
    lines = skeleton(module).split("\n")
    binding = [line for line in lines if name in line and re.search(_BINDS.format(name=name), line[:500])]
    if not binding or not all(line.startswith("\t") for line in binding):
        return bool(binding)  # nearly every file, which is spared a tree
    # A script that times submissions binds the name too, but inside a function.
    return any(found == name and binds(node) for found, node in global_nodes(module))


def _check_shapes(knobs: tuple[Knob, ...], problem: Problem) -> None:
    shapes = [shape.name for shape in problem.shapes]
    for knob in knobs:
        if knob.shape not in (None, *shapes):
            cause = f"the knob {knob.name} is tied to {knob.shape}, but the shapes are {', '.join(shapes)}"
            raise UserError(cause, knob.path, knob.line)


def _check_followers(marked: tuple[Knob, ...], knobs: tuple[Knob, ...]) -> None:
    for follower in (knob for knob in marked if knob.formula):
        formula = Constraint.parse(follower.formula, follower.path, follower.line)
        defaults = {knob.name: knob.default for knob in knobs if knob.shape in (None, follower.shape)}
        if unknown := formula.names - defaults.keys():
            where = f"on {follower.shape}" if follower.shape else "of every shape"
            cause = f"uses {min(unknown)}, which is not a knob {where}; fix the name, or the mark's shapes"
        elif (value := formula.value(defaults)) != follower.default:
            cause = (
                f"gives {value} as the knobs are written, but this line has {follower.written}; write {value}"
            )
        else:
            continue
        raise UserError(f"`= {follower.formula}` {cause}", follower.path, follower.line)


def _check_knobs(knobs: tuple[Knob, ...]) -> None:
    by_name: dict[str, list[Knob]] = {}
    for knob in knobs:
        for earlier in by_name.setdefault(knob.name, []):
            if None in (knob.shape, earlier.shape) or knob.shape == earlier.shape:
                where = f"{earlier.path.name}:{earlier.line}"
                remedy = f"name this one, as in `tune {knob.name}_2: ...`"
                cause = f"a knob {knob.name} is already at {where}; {remedy}"
                raise UserError(cause, knob.path, knob.line)
        by_name[knob.name].append(knob)
        if len(by_name) > MAX_KNOBS:
            raise UserError(f"has over {MAX_KNOBS} knob names; tune fewer at once", knob.path, knob.line)


def _check_space_sizes(knobs: tuple[Knob, ...], problem: Problem) -> None:
    for shape in problem.shapes:
        size, most = 1, 10**MAX_SPACE_DIGITS
        for knob in knobs:
            size *= len(knob.values) if knob.shape in (None, shape.name) else 1
            if size > most:
                limit = f"the limit of 10^{MAX_SPACE_DIGITS} configurations"
                cause = f"with {knob.name}, the space on {shape.name} passes {limit}; tune fewer at once"
                raise UserError(cause, knob.path, knob.line)


def _constraints(header: Header, path: Path) -> tuple[Constraint, ...]:
    constraints, length = [], 0
    for written in header.all("constraint"):
        constraints.append(Constraint.parse(written.value, path, written.line))
        length += len(written.value)
        if length > MAX_CONSTRAINT_TEXT:
            cause = f"its constraints pass the limit of {MAX_CONSTRAINT_TEXT:,} characters; simplify them"
            raise UserError(cause, path, written.line)
    return tuple(constraints)


def _check_names(constraints: tuple[Constraint, ...], knobs: tuple[Knob, ...], problem: Problem) -> None:
    names, arguments = (
        {knob.name for knob in knobs},
        {name for shape in problem.shapes for name in shape.args},
    )
    known_on_shapes = [
        {*shape.args, *(knob.name for knob in knobs if knob.shape in (None, shape.name))}
        for shape in problem.shapes
    ]
    for constraint in constraints:
        if unknown := constraint.names - names - arguments:
            cause = (
                f"uses {', '.join(sorted(unknown))}, which is neither a knob nor an argument of the shape; "
                f"it may use {', '.join(sorted(names | arguments))}"
            )
        elif both := constraint.names & names & arguments:
            cause = f"uses {min(both)}, which is both a knob and an argument of the shape; rename the knob"
        elif not any(constraint.names <= known for known in known_on_shapes):
            cause = "mixes the knobs of different shapes, so it applies to none; write one for each shape"
        else:
            continue
        raise UserError(f"the constraint `{constraint.text}` {cause}", constraint.path, constraint.line)


def source_files(variants: Iterable[Variant]) -> list[Path]:
    """Their own files, and every one that is inlined into them."""
    paths: list[Path] = []
    for variant in variants:
        flatten(variant.path, sources := Sources())
        paths += map(Path, sources.hashes)
    return list(dict.fromkeys(paths))
