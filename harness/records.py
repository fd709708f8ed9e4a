"""The frozen records that travel between the packages, and between processes."""

import hashlib
import json
import math
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

Value = int | float | bool | str
Config = Mapping[str, Value]
Arguments = Mapping[str, Any]
Stage = Literal["screen", "confirm", "judge", "imported"]
Status = Literal["ok", "wrong", "compile_error", "runtime_error", "crash", "timeout"]

CLUSTER, SSH, MODAL = ELSEWHERE = ("cluster", "ssh", "modal")  # the targets whose workers are other machines
RENTAL_S = 1800.0  # the most that a GPU is rented for, unless the user says otherwise
TIMEOUT_KEYS = {"test": "test_timeout", "benchmark": "benchmark_timeout", "leaderboard": "ranked_timeout"}
USUAL_TIMEOUT_S = 180.0  # of one evaluation on the judge
PLAIN_NAME = re.compile(r"\w[\w.-]{0,199}")  # of a file or folder: it cannot lead outside its parent
STARTER = "starter"  # the name of the variant that comes with a problem
# Beside a generator's arguments, these name one input: how far its seed is moved, and a factor on its values.
DRAW, SCALE = "@draw", "@scale"
EDGE = 0.5  # the share of a tolerance beyond which a kernel is near its edge


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def canonical_json(value: object) -> str:
    """Equal values give equal text, so the text can serve as a key."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


@dataclass(frozen=True)
class Shape:
    """One case of a problem: `S2` of its benchmarks, or `T1` of its tests."""

    name: str
    args: Arguments

    @cached_property
    def key(self) -> str:
        """The shape's identity, which survives a reordering of task.yml."""
        return canonical_json(self.args)

    def with_args(self, args: Arguments) -> "Shape":
        return Shape(self.name, {**self.args, **args})

    def changes(self, args: Arguments) -> dict[str, Any]:
        """Those of `args` that differ from the shape's own."""
        return {name: value for name, value in args.items() if self.args.get(name) != value}

    @property
    def family(self) -> "Shape":
        """The same case, on any seed."""
        return Shape(self.name, {name: value for name, value in self.args.items() if name != DRAW})

    def __str__(self) -> str:
        sizes = " ".join(f"{name}={value}" for name, value in self.args.items() if name != "seed")
        return f"{self.name} ({sizes})" if sizes else self.name


@dataclass(frozen=True)
class Timing:
    """How the problem's judge takes its ranked samples."""

    flush: Literal["fill", "random"] = "fill"
    flush_mib: int = 256
    samples: int = 100
    clock: Literal["events", "host", "graph"] = "events"
    batch: int = 1  # calls in one sample, each on tensors of its own
    is_stated: bool = field(default=False, compare=False)  # in harness.yml, which outranks the evaluator


@dataclass(frozen=True)
class Evaluator:
    """The judge's own program for a problem."""

    main: str  # among the problem's files
    code: str  # hash that ignores comments
    timeout_s: float  # of a ranked run


@dataclass(frozen=True)
class JudgeSettings:
    """What harness.yml says that the judge has, beyond what is known of it."""

    modules: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    python: str = ""
    kernelguard: str = ""


@dataclass(frozen=True)
class FloorSettings:
    """What harness.yml says that a kernel must move and compute."""

    not_needed: Mapping[str, int | None] = field(default_factory=dict)  # places in the input, and their lines
    amounts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # by shape's key, then by name
    path: Path | None = None

    def leaves_out(self, place: str) -> bool:
        return place.startswith(tuple(self.not_needed))


@dataclass(frozen=True)
class Entry:
    """What a variant defines, and how it is called."""

    name: str = "custom_kernel"
    adapter: str = ""  # the class of `problems.adapters` that a worker wraps around reference.py, if any
    # None for a class, which is built before any input is seen.
    parameters: tuple[str, ...] | None = ("data",)
    settings: Mapping[str, Any] = field(default_factory=dict)  # for the adapter
    returning: str = ""  # code for `returning(function)`, if a variant may take its outputs as arguments

    def __str__(self) -> str:
        return self.name if self.parameters is None else f"{self.name}({', '.join(self.parameters)})"


@dataclass(frozen=True)
class Problem:
    name: str
    files: Mapping[str, str]  # the judge's flat folder, less the submission: name -> text
    reference: str  # hash of the code that decides what is right
    tests: tuple[Shape, ...]
    shapes: tuple[Shape, ...]
    leaderboard: str  # empty if it has none, and then no rule of the judge applies
    gpus: tuple[str, ...]
    timing: Timing
    baseline: str | None  # the variant that speed-ups are quoted against
    published_us: Mapping[str, Mapping[str, float]]  # label -> shape name -> latency
    ranking_by: Literal["last", "mean", "geom"] = "last"
    paths: Mapping[str, Path] = field(default_factory=dict, compare=False)  # where `files` were read
    dispatch: Mapping[str, str] = field(default_factory=dict)  # argument -> where it shows in the input
    timeouts_s: Mapping[str, float] = field(default_factory=dict)  # of one evaluation, by the judge's mode
    judge: JudgeSettings = field(default_factory=JudgeSettings)
    cpu_tolerance: float = 0.0  # relative, where the checker wants a GPU library's last bit
    deadline: datetime | None = None  # the board's, for checks made without the network
    evaluator: Evaluator | None = None
    entry: Entry = Entry()
    starter: Path | None = field(default=None, compare=False)  # a variant that comes with the problem
    floor: FloorSettings = field(default_factory=FloorSettings, compare=False)  # no worker reads it


@dataclass(frozen=True)
class Device:
    kind: str  # cpu, cuda, rocm or emulate
    name: str
    arch: str  # sm_90, gfx950, x86_64
    uuid: str
    environment: Mapping[str, str]  # versions of torch and the compilers
    index: int = 0  # among the GPUs that this process can see
    modules: tuple[str, ...] | None = None  # if it is another machine's: which of the variants' that has


@dataclass(frozen=True)
class Candidate:
    """A variant at one configuration, rendered to the one file that is measured and submitted."""

    variant: str
    config: Config
    source: str
    code: str  # hash that ignores comments and the knobs of other shapes
    version: str = ""  # the hash of a stored text, if it is not today's

    @property
    def label(self) -> str:
        return f"{self.variant}@{self.version}" if self.version else self.variant

    @property
    def hash(self) -> str:
        return digest(self.source)


def fresh_seed() -> int:
    """Not from --seed, which repeats a search: jobs should not see the same inputs."""
    return random.SystemRandom().randrange(1, 2**30)


@dataclass(frozen=True)
class Sweep:
    """Further inputs at a job's own sizes. They come in families, which differ in the other arguments."""

    seconds: float = math.inf
    seeds: int | None = None  # of each family; by default as many as are quick
    is_wide: bool = True  # or else it has the job's own family alone
    inputs: tuple[Shape, ...] = ()  # on which other configurations were wrong
    skipped: tuple[str, ...] = ()  # the keys of families that ended an earlier worker


@dataclass(frozen=True)
class Job:
    """What a target is asked to do with a candidate."""

    candidate: Candidate
    shape: Shape
    stage: Literal["screen", "confirm", "check", "profile", "floor"]  # the worker has a file for each
    seed: int = 0  # moves the inputs, so that jobs see different values
    hopeless_us: float | None = None  # screening may stop once it is clearly slower than this
    samples: int | None = None  # of a confirmation; by default as many as the judge takes
    seconds: float = 30.0  # a confirmation takes fewer samples rather than run longer
    stress: bool = False  # call it hundreds of times, to catch a rare race
    tests: tuple[Shape, ...] = ()  # further cases it must pass
    earlier: tuple[Shape, ...] = ()  # cases that the judge would run before it, in the same process
    preceding: tuple[Shape, ...] = ()  # the same, but each is called once and its answer does not count
    round: int | None = None  # of a race, in which the confirmations of one round are compared in pairs
    # Screening always runs the first `required_tests` of the tests, and the rest if it beats `leader_us`.
    required_tests: int = 0
    leader_us: float | None = None
    is_traced: bool = False  # screening then notes which statements ran, and what the problem's code cost
    times_kernels: bool = False  # screening then notes each kernel's time
    with_real_headers: bool = False  # and not the stand-in for torch's, even while screening
    is_ahead: bool = False  # a check that only fills the caches for a search's confirming
    sweep: Sweep | None = None
    due_s: float = math.inf  # after which its search would wait only for it, so a slow build may be given up


@dataclass(frozen=True)
class Measurement:
    job: Job
    status: Status
    protocol: str = ""
    samples_us: tuple[float, ...] = ()
    build_s: float = 0.0
    message: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict)
    dependencies: Mapping[str, str] = field(default_factory=dict)  # see `harness.dependencies`
    is_light: bool = False  # making an input and checking an output were too brief to disturb screening

    @property
    def latency_us(self) -> float | None:
        if self.status != "ok" or not self.samples_us:
            return None
        return sum(self.samples_us) / len(self.samples_us)


@dataclass(frozen=True)
class Limits:
    run_s: float = 60.0  # in the candidate's own calls, over one job
    build_s: float = 900.0
