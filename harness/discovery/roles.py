"""What a constant is for, as far as its name tells, and the values that are worth trying for it."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from harness.records import Shape
from harness.variants.literals import Setting

# Of a written value, the axis that its name mentions, and the sizes that the shapes have on that axis.
_Ladder = Callable[[int, str, Sequence[int]], Iterable[int]]
_MOST_SPLITS = 16
_NEIGHBOURS = 5


@dataclass(frozen=True)
class Role:
    reason: str
    rank: int  # low for the knobs that tend to matter most
    ladder: _Ladder = lambda *_: ()
    least: int = 1  # a written value outside these bounds means something else, such as a counter
    most: int = 1 << 20
    choices: tuple[tuple[Setting, ...], ...] = ()  # the first that holds the written value is offered

    def values(self, written: Setting, name: str = "", shapes: Sequence[Shape] = ()) -> list[Setting]:
        """With the written value among them, or none if it cannot have this role."""
        if self is SWITCH and isinstance(written, bool):
            return [False, True]
        if self.choices:
            return list(next((choices for choices in self.choices if written in choices), ()))
        if type(written) is not int or not self.least <= written <= self.most:
            return []
        axis = axis_of(name) or ("k" if self in (SPLIT, STEPS) else "")
        sizes = [size for shape in shapes for key, size in shape.args.items() if key.lower() == axis]
        ladder = self.ladder(written, axis, [size for size in sizes if type(size) is int])
        return [*sorted({written, *(value for value in ladder if self.least <= value <= self.most)})]


def _fixed(*values: int) -> _Ladder:
    return lambda *_: values


def _powers(low: int, high: int) -> list[int]:
    return [1 << exponent for exponent in range(21) if low <= 1 << exponent <= high]


def _nearest(written: int, pool: Iterable[int]) -> list[int]:
    return sorted(set(pool), key=lambda value: (abs(math.log2(value / written)), value))[:_NEIGHBOURS]


def _tile(written: int, axis: str, sizes: Sequence[int]) -> list[int]:
    if written < 8:  # a thread's own tile, or a block for a handful of rows
        return _powers(written // 2, max(4 * written, 8))
    low, high = {"m": (16, 256), "n": (16, 256), "k": (32, 1024)}.get(axis, (16, 16_384))
    beyond = [written // 2] if written <= low and (axis != "n" or written < low) else []
    beyond += [2 * written] if written > high else []
    ladder = [*_nearest(written, _powers(min(low, written), max(high, written))), *beyond]
    # Far beyond the problem's own size, a tile holds nothing but padding.
    return [size for size in ladder if not sizes or size < 2 * max(*sizes, 32) or size <= written]


def _dividing(most: int) -> _Ladder:
    """Powers of two suit the hardware, and a count that divides the problem leaves no ragged end."""

    def ladder(written: int, _: str, sizes: Sequence[int]) -> list[int]:
        divisors = [count for count in range(1, most + 1) if any(size % count == 0 for size in sizes)]
        return [*divisors, *_nearest(written or 1, _powers(1, max(most, 2 * written)))]

    return ladder


def _count(written: int, *_: object) -> list[int]:
    return [*_powers(written // 4, 4 * written), *([3] if written <= 4 else [])]


def _grid(written: int, *_: object) -> list[int]:
    """Such a size is often a multiple of the number of SMs, and these keep it one."""
    return [written * halves // 2 for halves in (1, 2, 3, 4, 6, 8, 16) if written * halves % 2 == 0]


FIXED = Role("defines the problem, its accuracy or the hardware", 9)
TILE = Role("a block size: trades reuse against parallelism", 0, _tile, 2, 65_536)
LOOP_TILE = Role(TILE.reason, 0, lambda written, *_: _powers(written // 8, max(8 * written, 128)))
THREADS = Role(
    "threads in a block: trades occupancy against registers",
    0,
    lambda written, *_: _powers(min(written // 2, 64), 1024),
    32,
    1024,
)
BLOCK_SIDE = Role("one side of a block of threads", 0, _fixed(4, 8, 16, 32, 64), 2, 256)
WARPS = Role("warps in a block: trades occupancy against registers", 1, _fixed(1, 2, 4, 8, 16), most=32)
WARPS_ON_AXIS = Role("warps along one axis of a block", 1, _dividing(12), most=32)
SPLIT = Role("splits a reduction: more blocks, but more to add up", 1, _dividing(_MOST_SPLITS), 0, 256)
LOG_SPLIT = Role("splits a reduction, as a power of two", 1, _fixed(0, 1, 2, 3, 4), 0, 6)
STAGES = Role(
    "pipeline depth: hides latency, but costs shared memory",
    2,
    lambda written, *_: range(max(written - 3, 1), max(written + 2, 4) + 1),
    most=16,
)
STEPS = Role("steps in one pass of a loop", 2, _dividing(_MOST_SPLITS), most=64)
WORK = Role("work for each thread or block: trades reuse against parallelism", 2, _count, most=65_536)
PANEL = Role("the width of a loop's steps: trades passes against the work in each", 0, _count, 2, 65_536)
GRID = Role("blocks in the grid: how evenly they fill the device", 1, _grid, 8)
UNROLL = Role("unrolling: fewer branches, but more registers", 3, _fixed(1, 2, 4, 8, 16), most=64)
PREFETCH = Role(
    "how far ahead to fetch", 3, lambda written, *_: [0, *_nearest(written or 4, _powers(1, 256))], 0, 256
)
VECTOR = Role("elements in one load", 4, lambda written, *_: _powers(written // 4, 2 * written), most=32)
GROUP = Role("the order of tiles, for reuse in L2", 4, _fixed(1, 2, 4, 8, 16), most=64)
WAVES_PER_EU = Role("an occupancy hint, which limits registers", 3, _fixed(0, 1, 2, 3, 4), 0, 10)
RESIDENT = Role("blocks on each SM, which limits registers", 3, _fixed(1, 2, 3, 4, 8), most=32)
MFMA = Role("the size of the matrix instruction", 3, _fixed(16, 32), 0, 32)
K_PACK = Role("the width of reads from shared memory", 4, _fixed(1, 2), most=2)
CACHE = Role(
    "a cache hint",
    4,
    choices=(
        (None, ".cg"),
        ("", ".cg"),
        ("", ".ca", ".cg", ".cv"),
        ("", ".wb", ".cs", ".wt"),
    ),
)
EVICTION = Role("a cache hint", 4, choices=(("", "evict_first", "evict_last"),))
SWITCH = Role("switches between two ways of moving the data", 5, _fixed(0, 1), 0, 1)
OPTION = Role("an option of its language, which changes how the code is generated", 1)
CLUSTER = Role("blocks in a cluster, which share their loads", 2, _fixed(1, 2, 4), most=8)
CUTLASS_TILE = Role(TILE.reason, 0, lambda written, *_: [written // 2, 2 * written], 16, 256)
VARIED = Role("other versions of the file vary it", 3)
# These two are listed for the user to judge, and never marked.
MODE = Role("a switch, which may change the answer", 9)
COUNT = Role("only counts a loop's passes, so it may change the answer", 9)
CHOICE = Role("one of the autotuner's configurations, fixed so that the judge does not search", 0)

# These are about the numbers' format wherever they stand, even as the name of a parameter further on.
_FORMAT = r"scal(?:e|es|ing)|quant\w*|(?:mx|nv)?fp\d+|mx|bf16|int\d+|tf32|e\d|sf|dtype|prec\w*|approx\w*|math"
_FORMAT += r"|b?float(?:16|8)|half\d?|ieee"
_NOT_TUNED = (
    rf"\b(?:{_FORMAT}|round\w*|mask|eps\w*|[ar]?tol\w*|bins?|rank|vocab|topk|strides?|off|offsets?|ids?|idx|index"
    r"|bits?|bytes?|shift|align\w*|pad\w*|w?mma|mfma|pages?|world|seed|debug|verbose|profil\w*|tim(?:er|ing)"
    r"|log|logging|check|verify|ref|reference|max|min|threshold|limit|total|xcds?|cus?|current|last|start|end"
    r"|hits?|calls?|sum|cache|cached|causal|bias|wavefront|wavesize|warpsize)\b"
    r"|\b(?:warp|wave) (?:size|sz)|(?:threads|lanes) per (?:warp|wave)|split.*(?:block|size|\bbs\b)|per split"
    r"|\b(?:head|hidden|model) dim|^(?:num|n) (?:kv )?heads|per (?:head|token|expert|group|row|tile|step)"
)
_AXIS = r"[mnk]\d?"
_EXTENT = (
    r"\w\w?\d?|mnk|(?:size|row|col|column|dim|token|head|channel)s?|width|height|shape|batch|grid|dmodel"
    r"|(?:len|elem|seq)\w*"
)
_PIECES = rf"{_EXTENT}|(?:item|tile|chunk|block|group|load|output|pixel)s?|(?:vec|val|float|matri|work)\w*"
# The first that matches the words of a name decides.
_BY_NAME = [
    (re.compile(pattern), role)
    for pattern, role in (
        (r"waves per (?:eu|simd)|^wpe$", WAVES_PER_EU),
        (r"nonkdim", MFMA),
        (r"^k ?pack$", K_PACK),
        (r"cache (?:mod|hint)|^cache$", CACHE),
        (r"eviction", EVICTION),
        (r"(?:blocks|ctas) per (?:sm|cu|mp)|^min (?:blocks|ctas)|^occupancy$", RESIDENT),
        (r"log2.*split", LOG_SPLIT),
        (r"^mma tiler", TILE),
        (r"^cluster shape", CLUSTER),
        (r"^(?:threads|lanes) per (?!warp|wave|block|cta|wg)|^cta (?:rows|cols|columns)$", WORK),
        (_NOT_TUNED, FIXED),
        (r"^(?:use|enable) |\biters?\b", FIXED),
        (r"\b[kn]?splits\b|\b[kn]?split[kn]?(?: (?:[kmn]v?|factor|count))?$", SPLIT),
        (r"(?<!\d )\bn?stages\b|^num .*stage$|pipe\w* depth|^num buf\w*$", STAGES),
        (rf"\b(?:warps|waves) {_AXIS}$|^(?:num )?{_AXIS} (?:warps|waves)$", WARPS_ON_AXIS),
        (r"\bn?(?:warps|waves)(?: per \w+)?$|^nw$", WARPS),
        (
            r"\bn?threads(?: per (?:block|cta|wg)| x)?$|^(?:tpb|nth)$"
            r"|^(?:tb|wg|cta|workgroup) size|^block dim$",
            THREADS,
        ),
        (rf"\b(?:{_PIECES}) per (?:thread|warp|wave|block|cta|wg|program|task)\b|coarse|^[ei]pt$", WORK),
        (r"\bper\b", FIXED),
        (r"^group (?:size )?m\b|^gsm$|^swizzle(?: size)?$", GROUP),
        (r"unroll", UNROLL),
        (r"prefetch (?:depth|dist|ahead|\w+s$)", PREFETCH),
        (r"^vec(?:tor)?(?: (?:size|width|len))?$", VECTOR),
        (r"^(?:num |n ?|grid )(?:blocks|programs|sms|workgroups)$|^grid(?: size)?$|^blocks$", GRID),
        (r"\b(?:k|pass|tile|chunk|load) steps$", STEPS),
        (r"^(?:num|n) |\b(?:count|cnt|num)$", FIXED),
        (rf"\b(?:block|blk|blocksize|tile|tiler|chunk|panel)(?: (?:{_EXTENT}))*$", TILE),
        (
            r"^b[dhkmnqtv]\d?$|^bs[mnk]$|^t[mnk]$",
            TILE,
        ),
    )
]


@lru_cache(4_096)
def words_of(name: str) -> str:
    """`kWarpsN` and `WARPS_N` both give `warps n`."""
    words = re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", re.sub(r"^k(?=[A-Z])", "", name))
    return re.sub(r"(?: \d+)+$", "", " ".join(words).lower())


@lru_cache(4_096)
def role_of(name: str) -> Role | None:
    return next((role for pattern, role in _BY_NAME if pattern.search(words_of(name))), None)


def is_ruled_out(name: str) -> bool:
    """Whatever the code does with it. A name that only speaks of a count, such as `ITERS`, is not."""
    return bool(re.search(_NOT_TUNED, words_of(name)))


def names_a_format(name: str) -> bool:
    return bool(re.search(rf"\b(?:{_FORMAT})\b", words_of(name)))


def axis_of(name: str) -> str:
    found = re.search(r"(?:\b|^bs?|^t)([mnk])\d?\b", words_of(name))
    return found[1] if found else ""
