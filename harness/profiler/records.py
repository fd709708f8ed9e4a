"""What a profile holds. Shares and throughputs are fractions, and what was not measured is None."""

import re
from dataclasses import dataclass, field
from typing import Literal

from harness.floors.floor import Floor

Bound = Literal["host", "launch", "memory", "latency", "arithmetic", "unknown"]


@dataclass(frozen=True)
class Line:
    """A line of the user's source, and what its instructions did."""

    file: str
    line: int
    text: str
    share: float = 0.0  # of the kernel's samples
    stall: str = ""  # the commonest reason that a warp waited here
    excess_sectors: int = 0
    excess_wavefronts: int = 0
    local_sectors: int = 0
    atomics: int = 0  # a warp's instructions, on global memory
    inlined: str = ""  # a library's file, if they are from that. The line is then only the nearest before

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" + (f" or near it, in {self.inlined}" if self.inlined else "")


@dataclass(frozen=True)
class Counters:
    """Nsight Compute's figures for one launch, which it replays alone and cold."""

    cycles: int
    # Of each unit's peak.
    sm: float
    tensor: float
    l1: float
    l2: float
    dram: float
    sm_limit: str  # ncu's name for the busiest part of an SM, such as pipe_fp64
    sms_active: float  # the share of the time in which an SM has a warp
    achieved_occupancy: float
    dram_bytes: int
    sectors: int  # of 32 bytes, asked of global memory
    excess_sectors: int  # of those, what coalescing would save
    local_sectors: int
    wavefronts: int  # passes through shared memory
    excess_wavefronts: int  # of those, what bank conflicts add
    stalls: dict[str, float]  # the share of the samples, by ncu's name for the reason, largest first
    lines: list[Line]  # the hottest first
    atomic_unit: float = 0.0  # of its peak, in the slice of L2 where it is busiest

    @property
    def memory(self) -> float:
        return max(self.l1, self.l2, self.dram)


@dataclass(frozen=True)
class Kernel:
    """One launch. A copy counts too, and on the CPU so does each of torch's operators."""

    name: str
    kind: Literal["kernel", "copy", "operator"]
    duration_us: float
    start_us: float | None = None
    gap_us: float | None = None  # in which nothing ran, just before it
    grid: list[int] | None = None
    block: list[int] | None = None
    registers: int | None = None
    shared_bytes: int | None = None
    stack_bytes: int | None = None  # of a thread: spilled registers, and arrays indexed at run time
    occupancy: float | None = None  # the most that its registers, shared memory and block size allow
    occupancy_limit: str | None = None
    counters: Counters | None = None

    @property
    def short_name(self) -> str:
        """Without its result, namespaces, template arguments and parameters."""
        if self.kind != "kernel":
            return self.name
        name, count = self.name.replace("(anonymous namespace)", ""), 1
        while count:
            name, count = re.subn(r"<[^<>]*>", "", name)
        head = re.split(r"[<(]", name)[0].strip()  # a table may have cut the name short
        return re.split(r"::|\s", head)[-1] or self.name


@dataclass(frozen=True)
class Wait:
    """A call in which the host waits for the GPU."""

    call: str
    operator: str  # torch's, if one made the call
    lines: list[Line]  # that may be its source


@dataclass(frozen=True)
class Advice:
    rule: str
    action: str
    evidence: str
    gain_us: float | None  # an estimate of the most that it could save
    kernel: str | None = None
    lines: list[Line] = field(default_factory=list)


@dataclass(frozen=True)
class Profile:
    """One call of one candidate on one shape."""

    kernels: list[Kernel]
    latency_us: float | None = None  # timed without a profiler
    protocol: str = ""
    launch_counted: bool = False  # the flush did not hide the host's time
    waits: list[Wait] = field(default_factory=list)
    multiprocessors: int | None = None
    floor: Floor | None = None
    bound: Bound = "unknown"
    advice: list[Advice] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    @property
    def busy_us(self) -> float:
        """The time in which something ran. Kernels may overlap."""
        busy = end = 0.0
        for kernel in self.kernels:
            start = end if kernel.start_us is None else kernel.start_us
            busy += max(start + kernel.duration_us - max(start, end), 0)
            end = max(end, start + kernel.duration_us)
        return busy

    @property
    def total_us(self) -> float:
        return self.latency_us or self.busy_us

    @property
    def idle_us(self) -> float:
        return max(self.total_us - self.busy_us, 0)

    @property
    def longest(self) -> Kernel | None:
        return max(self.kernels, key=lambda kernel: kernel.duration_us, default=None)
