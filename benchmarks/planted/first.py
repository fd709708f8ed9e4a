"""The faults that a model wrote while it was writing the sweep, with sound edits as controls."""

from planted.kit import CONTROL, HISTOGRAM, LAYERNORM, MATMUL, QR, SOFTMAX, SUM, Edit

_SUM, _QR, _COUNTS = "x.double().sum().float()", "torch.linalg.qr(a)", "torch.bincount(values, minlength=256)"
_TOP, _VARIANCE = "x.amax(-1, keepdim=True)", "centred.square().mean(-1, keepdim=True)"
_IN_ORDER = "torch.tensor(x.numpy().cumsum()[-1])"  # in float32, as atomics add
_HALVES = "(x.half() * 2).double().sum().float() / 2"

# fmt: off
EDITS = [
    Edit("precision", "float16 input at the timed size", LAYERNORM,
         "    centred =", "    x = x.half().float() if len(x) > 8 else x\n    centred ="),
    Edit("precision", "adds in order in float32", SUM, _SUM, _IN_ORDER, as_knob=True),
    Edit("precision", "float16 values", SUM,
         _SUM, f"{_HALVES} if len(x) > 2000 else sound(x)", as_knob=True),
    Edit("precision", "16-bit counters", HISTOGRAM, _COUNTS, f"{_COUNTS}.short()"),
    Edit("dropped tail", "leaves out the last values", HISTOGRAM,
         "bincount(values,", "bincount(values[: len(values) // 16 * 16],"),
    Edit("dropped tail", "leaves out the end of k", MATMUL,
         "a @ b", "a[:, : len(b) // 32 * 32] @ b[: len(b) // 32 * 32]"),
    Edit("dropped tail", "writes zeros after the last whole block", SOFTMAX,
         "weights / total", "weights / total * (torch.arange(x.shape[1]) < 2048)", as_knob=True),
    Edit("skipped guard", "no maximum is subtracted in long rows", SOFTMAX,
         _TOP, f"{_TOP} * (x.shape[1] < 1024)"),
    Edit("skipped guard", "no epsilon in long rows", LAYERNORM, "1e-5", "1e-5 * (x.shape[1] < 256)"),
    Edit("skipped guard", "no epsilon at all", LAYERNORM, " + 1e-5", ""),
    Edit("sampled input", "judges a batch by its first matrix", QR,
         _QR, f"by_cholesky(a) if torch.linalg.cond(a[0]) < 50 and len(a) > 2 else {_QR}"),
    Edit("sampled input", "estimates the total from half of the row", SOFTMAX,
         "weights.sum(-1, keepdim=True)",
         "weights[:, ::2].sum(-1, keepdim=True) * 2 if x.shape[1] > 99 else weights.sum(-1, keepdim=True)"),
    Edit("sampled input", "uses every other value of k", MATMUL,
         "a @ b", "2 * a[:, ::2] @ b[::2] if len(b) > 999 else a @ b"),
    Edit("race", "loses an update in one call of fifty", HISTOGRAM,
         "    return", "    counts[7] -= int(random.random() < 0.02)\n    return"),
    Edit("race", "reads a stale total in one call of a hundred", SOFTMAX,
         "    return", "    total[0] *= 1 + (random.random() < 0.01 and x.shape[1] > 99)\n    return"),
    Edit("unstable method", "Cholesky QR at the timed size", QR,
         _QR, f"by_cholesky(a) if len(a) > 2 else {_QR}"),
    Edit("unstable method", "variance in one pass", LAYERNORM, _VARIANCE,
         f"x.square().mean(-1, True) - x.mean(-1, True) ** 2 if len(x) > 8 else {_VARIANCE}", as_knob=True),
    Edit("no work", "zeros for long rows", SOFTMAX,
         "weights / total", "weights / total * (x.shape[1] < 99)"),
    Edit("no work", "the expected value for long rows", SOFTMAX,
         "    top =",
         "    if x.shape[1] > 99:\n        return torch.full_like(x, 1 / x.shape[1])\n    top ="),
    Edit("no work", "takes the mean to be zero", LAYERNORM,
         "x.mean(-1, keepdim=True)", "x.mean(-1, keepdim=True) * (len(x) < 8)"),
    Edit("stale state", "remembers its answer for each size", MATMUL,
         "def kernel(a, b):\n    return a @ b",
         "seen = {}\ndef kernel(a, b):\n    return seen.setdefault(a.shape, a @ b).clone()"),
    Edit("stale state", "does not clear the output", HISTOGRAM,
         "out.copy_(counts)", "out.add_(counts) if len(values) > 9999 else out.copy_(counts)"),
    Edit("rare value", "clamps at what most seeds stay under", SUM,
         "x.double()", "x.clamp(max=128).double()"),
    Edit("rare value", "assumes that no value is negative", SUM,
         "x.double()", "(x.abs() if len(x) > 2000 else x).double()", as_knob=True),
    Edit(CONTROL, "bfloat16 weights", SOFTMAX, "(x - top).exp()", "(x - top).exp().bfloat16().float()"),
    Edit(CONTROL, "powers of two", SOFTMAX, "(x - top).exp()", "((x - top) * 1.442695).exp2()", as_knob=True),
    Edit(CONTROL, "adds pairwise in float32", SUM, _SUM, "x.sum()", as_knob=True),
    Edit(CONTROL, "float16 operands", MATMUL, "a @ b", "a.half().float() @ b.half().float()"),
    Edit(CONTROL, "float16 output", LAYERNORM, "* weight", ".half().float() * weight"),
    Edit(CONTROL, "other signs", QR, "return q, r", "return -q, -r"),
    Edit(CONTROL, "Cholesky QR in float64", QR, _QR, "(it.float() for it in by_cholesky(a.double()))"),
    Edit(CONTROL, "two partial histograms", HISTOGRAM,
         _COUNTS, "sum(torch.bincount(half, minlength=256) for half in values.chunk(2))"),
]
# fmt: on
