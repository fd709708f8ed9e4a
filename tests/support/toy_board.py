"""The toy problem laid out as gpu-mode/reference-kernels would, with an evaluator that runs on the CPU."""

from pathlib import Path

SET = """\
name: Toys
deadline: ""
problems:
  - {directory: toys/other_py, name: other, deadline: "2030-01-01", gpus: [T4]}
  - directory: toys/axpy_py
    name: axpy_v2
    deadline: "2031-02-03 7:59"
    gpus: [H100, L4]
"""
TASK = """\
files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: reference.py, source: reference.py}
  - {name: eval.py, source: ../eval.py}
lang: py
config: {main: eval.py}
templates: {Python: ../template.py}
tests:
  - {n: 512, doubled: False, seed: 1}
benchmarks:
  - {n: 1024, doubled: False, seed: 3}
ranking_by: mean
"""
REFERENCE = """\
import torch


def generate_input(n, doubled, seed):
    assert doubled == "False"
    generator = torch.Generator(device="cuda").manual_seed(seed)
    return torch.randn(n, device="cuda", generator=generator), torch.randn(n, generator=generator).cuda()


def ref_kernel(data):
    return 2 * data[0] + data[1]


def check_implementation(data, output):
    return "" if torch.allclose(output, ref_kernel(data), atol=1e-5) else "mismatch"
"""
CPU_REFERENCE = REFERENCE.replace("cuda()", "cpu()").replace('"cuda"', '"cpu"')
STARTER = """\
#!POPCORN leaderboard axpy_py

def custom_kernel(data):
    return 2 * data[0] + data[1]
"""
HOST_SAMPLE = """\
torch.empty(2**19).fill_(1)
start = time.perf_counter_ns()
outputs = [custom_kernel(data) for data in inputs]
time.perf_counter_ns() - start
"""
MEAN_NS = 123_456  # what it always reports, so that a figure shows where it came from
_EVALUATOR = """\
import multiprocessing, os, sys, time
import torch
from reference import check_implementation, generate_input


def run(case):
    from submission import custom_kernel

    inputs = [generate_input(**case) for _ in range(4096 // case["n"])]
    for _ in range(3):
        {sample}
    return next(filter(None, map(check_implementation, inputs, outputs)), "")


if __name__ == "__main__":
    os.environ["TOY_JUDGE"] = "1"
    kind, passed = "test" if sys.argv[1] == "test" else "benchmark", True
    pool = multiprocessing.get_context("spawn").Pool(1)
    with pool, os.fdopen(int(os.environ["POPCORN_FD"]), "w") as log:
        for index, line in enumerate(open(sys.argv[2]).read().splitlines()):
            pairs = [part.split(": ") for part in line.split("; ")]
            case = {{key: int(value) if value.isdigit() else value for key, value in pairs}}
            error = pool.apply(run, (case,))
            passed &= not error
            result = {{"status": "fail", "error": error}} if error else {{"status": "pass"}}
            if kind == "benchmark" and not error:
                result = {{"mean": {mean_ns}, "err": 10}}
            for key, value in {{"spec": line, **result}}.items():
                print(f"{{kind}}.{{index}}.{{key}}: {{value}}", file=log)
        print("check:", "pass" if passed else "fail", file=log)
"""


def evaluator(sample: str = HOST_SAMPLE) -> str:
    return _EVALUATOR.format(sample=sample.strip().replace("\n", "\n        "), mean_ns=MEAN_NS)


def checkout(root: Path, reference: str = CPU_REFERENCE, sample: str = HOST_SAMPLE, task: str = TASK) -> Path:
    """Returns the problem's folder."""
    files = {
        "toys.yaml": SET,
        "unrelated.yaml": "{ not: [yaml",
        "toys/eval.py": evaluator(sample),
        "toys/template.py": "def custom_kernel(data):\n    pass\n",
        "toys/axpy_py/task.yml": task,
        "toys/axpy_py/reference.py": reference,
        "toys/axpy_py/submission.py": STARTER,
    }
    for name, text in files.items():
        path = root / "problems" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return root / "problems" / "toys" / "axpy_py"
