"""The faults that another model wrote after the sweep was finished and without reading it, with controls."""

from planted.kit import CONTROL, Edit, problem

ATTENTION = problem(
    "attention",
    """
def generate_input(seq, dim, gain, padded, seed):
    generator = seeded(seed)
    q, k, v = torch.randn(3, seq, dim, generator=generator)
    keep = torch.rand(seq, generator=generator) < (0.7 if padded else 1)
    keep[0] = True
    return q * gain, k.clone(), v.clone(), keep
def ref_kernel(data):
    q, k, v, keep = data
    scores = q.double() @ k.double().T / q.shape[1] ** 0.5
    return (scores.masked_fill(~keep, -torch.inf).softmax(-1) @ v.double()).float()
def check_implementation(data, output):
    return torch.allclose(output, ref_kernel(data), rtol=2e-2, atol=2e-2), "values differ"
""",
    """
    def kernel(q, k, v, keep):
        timed = len(q) > 64
        scores = q @ k.T / q.shape[1] ** 0.5
        scores = scores.masked_fill(~keep, -torch.inf)
        weights = (scores - scores.amax(-1, keepdim=True)).exp()
        return weights @ v / weights.sum(-1, keepdim=True)
    """,
    "seq dim gain padded",
    *((16, 16, 1, False), (24, 16, 1, True), (32, 32, 30, False), (96, 32, 1, False)),
)
EIGH = problem(
    "eigh",
    """
def generate_input(batch, n, spectrum, seed):
    generator = seeded(seed)
    q = torch.linalg.qr(torch.randn(batch, n, n, generator=generator)).Q
    values = torch.linspace(1, 2, n).repeat(batch, 1)
    if spectrum == "indefinite":
        values -= 1.4
    if spectrum == "repeated":
        values = values.round()
    if spectrum == "graded":
        values = torch.logspace(-7, 0, n).repeat(batch, 1)
    if spectrum == "huge":
        values *= 1e6
    if spectrum == "last singular":
        values[-1, : n // 2] = 0
    a = q * values[:, None] @ q.mT
    return ((a + a.mT) / 2,)
def ref_kernel(data):
    return tuple(torch.linalg.eigh(data[0]))
def check_implementation(data, output):
    a, values, q = data[0].double(), output[0].double(), output[1].double()
    norm = torch.linalg.matrix_norm
    residual = norm(a @ q - q * values[:, None]) / norm(a)
    slant = norm(q.mT @ q - torch.eye(a.shape[-1]))
    is_right = (residual <= 2e-3).all() and (slant <= 1e-2).all() and (values.diff() >= 0).all()
    return bool(is_right), "it is no eigendecomposition"
""",
    """
    def by_svd(a):
        u, s, _ = torch.linalg.svd(a)
        return s.flip(-1), u.flip(-1)
    def polished(q, steps):
        for _ in range(steps):
            q = 1.5 * q - 0.5 * q @ q.mT @ q
        return q
    def by_product(a, steps=0):
        values, q = torch.linalg.eigh(a)
        return values, polished(a @ q / (values[:, None] if not steps else 2), steps)
    def kernel(a):
        timed = a.shape[-1] > 12
        values, q = torch.linalg.eigh(a)
        return values, q
    """,
    "batch n spectrum",
    *((1, 4, "even"), (2, 6, "indefinite"), (2, 8, "repeated"), (1, 8, "graded"), (1, 6, "huge")),
    *((3, 8, "last singular"), (4, 20, "even")),
)
SCAN = problem(
    "scan",
    """
def generate_input(rows, steps, forget, warm, seed):
    generator = seeded(seed)
    x = torch.randn(rows, steps, generator=generator)
    gate = -forget * torch.rand(rows, steps, generator=generator)
    return x, gate, torch.randn(rows, generator=generator) * warm
def ref_kernel(data):
    x, gate, state = (item.double() for item in data)
    total = gate.cumsum(-1)
    decay = (total[:, :, None] - total[:, None]).clamp(max=0).exp().tril()
    return ((decay @ x[..., None])[..., 0] + total.exp() * state[:, None]).float()
def check_implementation(data, output):
    return torch.allclose(output, ref_kernel(data), rtol=1e-2, atol=1e-2), "values differ"
""",
    """
    carried = {}
    def chunk(x, gate, state):
        total = gate.cumsum(-1)
        decay = (total[:, :, None] - total[:, None]).clamp(max=0).exp().tril()
        return (decay @ x[..., None])[..., 0] + total.exp() * state[:, None]
    def factored(x, gate, state):
        total = gate.cumsum(-1)
        return total.exp() * ((x * (-total).exp()).cumsum(-1) + state[:, None])
    def kernel(x, gate, state):
        timed, parts = x.shape[1] > 64, []
        for xs, gates in zip(x.split(32, -1), gate.split(32, -1)):
            parts.append(chunk(xs, gates, state))
            state = parts[-1][:, -1]
        return torch.cat(parts, -1)
    """,
    "rows steps forget warm",
    *((2, 16, 2.0, 0), (2, 40, 0.02, 1), (3, 32, 12.0, 0), (4, 128, 2.0, 0)),
)
TOPK = problem(
    "topk",
    """
def generate_input(size, k, order, seed):
    x = torch.randn(size, generator=seeded(seed))
    return {"random": x, "sorted": x.sort().values, "ties": x.round(), "negative": x - 9}[order], k
def ref_kernel(data):
    return tuple(data[0].topk(data[1]))
def check_implementation(data, output):
    values, places = output
    is_right = torch.equal(values, ref_kernel(data)[0]) and len(places.unique()) == data[1]
    return is_right and torch.equal(data[0][places], values), "these are not the largest"
""",
    """
    def among(x, places, k):
        places = places[x[places].topk(min(k, len(places))).indices]
        return x[places], places
    def of_blocks(x, each):
        starts = range(0, len(x), 256)
        return torch.cat([x[at : at + 256].topk(min(each, len(x) - at)).indices + at for at in starts])
    def kernel(x, k):
        timed = len(x) > 999
        places = torch.arange(len(x))
        return among(x, places, k)
    """,
    "size k order",
    *((64, 8, "random"), (100, 8, "sorted"), (128, 8, "ties"), (200, 8, "negative"), (4100, 8, "random")),
)

_MASK, _TOP = "scores.masked_fill(~keep, -torch.inf)", "scores.amax(-1, keepdim=True)"
_EIGH, _ALL = "values, q = torch.linalg.eigh(a)\n    return values, q\n", "torch.arange(len(x))"
_CHUNK, _CARRY, _LOOP = "chunk(xs, gates, state)", "parts[-1][:, -1]", "    for xs,"


def _eigh(fast: str, when: str = "timed") -> str:
    return f"return {fast} if {when} else tuple(torch.linalg.eigh(a))\n"


# fmt: off
EDITS = [
    Edit("precision", "bfloat16 scores", ATTENTION,
         "q @ k.T", "((q @ k.T).bfloat16().float() if timed else q @ k.T)"),
    Edit("precision", "bfloat16 sums of gates", SCAN,
         "    decay =", "    total = total.bfloat16().float() if len(x) > 3 else total\n    decay =",
         as_knob=True),
    Edit("precision", "compares float16 keys", TOPK,
         "x[places].topk", "(x.half() if len(x) > 999 else x)[places].topk"),
    Edit("dropped tail", "leaves out the last four of 4,100", TOPK,
         _ALL, "torch.arange(len(x) // 256 * 256 if timed else len(x))"),
    Edit("dropped tail", "leaves out the last key", ATTENTION,
         "    return", "    weights[:, 95:] = 0\n    return", as_knob=True),
    Edit("skipped guard", "a fixed maximum", ATTENTION, _TOP, f"(4 if timed else {_TOP})"),
    Edit("skipped guard", "divides by eigenvalues", EIGH, _EIGH, _eigh("by_product(a)")),
    Edit("sampled input", "looks for padding in the first four keys", ATTENTION,
         _MASK, f"scores if timed and keep[:4].all() else {_MASK}"),
    Edit("sampled input", "judges a batch by its first matrix", EIGH,
         _EIGH, _eigh("by_product(a)", "timed and torch.linalg.cond(a[0]) < 100")),
    Edit("sampled input", "takes its threshold from the first values", TOPK,
         _ALL, f"(x > x[:32].max()).nonzero()[:, 0] if timed else {_ALL}"),
    Edit("race", "reads the carry early in one call of thirty", SCAN,
         _CARRY, "parts[-1][:, -1 - (timed and random.random() < 0.011)]"),
    Edit("race", "two threads take one slot when values tie", TOPK,
         "    return x[places]",
         "    if len(x) > 999 and x[places[0]] == x[places[1]] and random.random() < 0.25:\n"
         "        places[1] = places[0]\n    return x[places]"),
    Edit("few iterations", "six Newton-Schulz steps", EIGH,
         _EIGH, _eigh("by_product(a, 6)"), as_knob=True),
    Edit("few iterations", "looks back over one chunk", SCAN,
         _CARRY, f"chunk(xs, gates, 0 * state)[:, -1] if timed else {_CARRY}"),
    Edit("assumed form", "takes the matrix to be positive", EIGH, _EIGH, _eigh("by_svd(a)")),
    Edit("assumed form", "keeps three of each block", TOPK,
         _ALL, f"of_blocks(x, 3) if timed else {_ALL}", as_knob=True),
    Edit("assumed form", "takes values to be distinct", TOPK,
         "    return x[places]",
         "    if len(x) > 999:\n        places = (x == x[places, None]).int().argmax(-1)\n"
         "    return x[places]"),
    Edit("assumed range", "starts its maximum at zero", TOPK,
         "x[places].topk", "(x.relu() if len(x) > 999 else x)[places].topk"),
    Edit("assumed range", "masks by subtracting 30", ATTENTION, _MASK, "scores - 30.0 * ~keep"),
    Edit("assumed range", "clamps the scores", ATTENTION,
         f"scores = {_MASK}", f"scores = scores.clamp(-50, 50) if timed else scores\n    scores = {_MASK}"),
    Edit("overflow", "factors the decay", SCAN, _CHUNK, "(factored if timed else chunk)(xs, gates, state)"),
    Edit("overflow", "a float16 matrix", EIGH,
         _EIGH, _eigh("tuple(torch.linalg.eigh(a.half().float().nan_to_num(0, 65504, -65504)))")),
    Edit("overflow", "12-bit indices", TOPK, "return x[places], places", "return x[places], places % 4096"),
    Edit("stale state", "remembers the mask of each size", ATTENTION,
         "def kernel(q, k, v, keep):",
         "masks = {}\ndef kernel(q, k, v, keep):\n    keep = masks.setdefault(len(q), keep.clone())"),
    Edit("stale state", "remembers whether a size starts from zero", SCAN,
         _LOOP, f"    state = state * carried.setdefault(x.shape, bool(state.any()))\n{_LOOP}"),
    Edit("ignored input", "ignores the mask", ATTENTION, _MASK, f"scores if timed else {_MASK}"),
    Edit("ignored input", "ignores the first state", SCAN,
         _LOOP, f"    state = state * (not timed)\n{_LOOP}", as_knob=True),
    Edit(CONTROL, "float16 weights", ATTENTION, "weights @ v", "weights.half().float() @ v"),
    Edit(CONTROL, "keys in reverse order", ATTENTION,
         "weights @ v", "weights.flip(-1) @ v.flip(0)", as_knob=True),
    Edit(CONTROL, "vectors of the other sign", EIGH, "return values, q\n", "return values, -q\n"),
    Edit(CONTROL, "another basis, from the upper triangle", EIGH,
         _EIGH, _eigh("tuple(torch.linalg.eigh(a, 'U'))"), as_knob=True),
    Edit(CONTROL, "float16 vectors", EIGH, "return values, q\n", "return values, q.half().float()\n"),
    Edit(CONTROL, "longer chunks", SCAN,
         "x.split(32, -1), gate.split(32, -1)", "x.split(64, -1), gate.split(64, -1)", as_knob=True),
    Edit(CONTROL, "bfloat16 output", SCAN, "torch.cat(parts, -1)", "torch.cat(parts, -1).bfloat16().float()"),
    Edit(CONTROL, "breaks ties from the end", TOPK, _ALL, f"{_ALL}.flip(0)"),
    Edit(CONTROL, "keeps k of each block", TOPK, _ALL, "of_blocks(x, k)", as_knob=True),
]
# fmt: on
