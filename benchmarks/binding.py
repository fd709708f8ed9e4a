"""Tuning an ordinary pybind file, against a loop over stock `load_inline`. Needs a Hopper GPU.

Two stock builds are timed, side by side with the tuner, and their mean is multiplied by the number
of configurations. The loop is thus charged nothing for verifying or timing.
"""

import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import PROBLEM, harness, scratch_workspace

from harness.project import Project

CONFIGURATIONS = 20
ORDINARY_FILE = '''\
# Constraint: kBands == 1 and kWarpsM == 1 and kWarpsK > 1
from pathlib import Path

from torch.utils.cpp_extension import load_inline

BINDING = """
extern "C" const char* gemm_mxfp4(void*, void*, void*, void*, void*, unsigned, unsigned, unsigned);

torch::Tensor gemm(torch::Tensor a, torch::Tensor b, torch::Tensor scales) {
  auto c = torch::empty({a.size(0), b.size(0)}, a.options());
  const char* error = gemm_mxfp4(a.data_ptr(), b.data_ptr(), scales.data_ptr(), c.data_ptr(), nullptr,
                                 a.size(0), b.size(0), a.size(1));
  TORCH_CHECK(!error, "the kernel did not launch");
  return c;
}
"""
KERNEL = Path(__file__).with_name("v004_direct.cu").read_text()
module = load_inline("ordinary", cpp_sources=BINDING, cuda_sources=KERNEL, functions=["gemm"])


def custom_kernel(data):
    return module.gemm(data[0], data[3], data[4])
'''
TIMED_IMPORT = "import time, torch.utils.cpp_extension; t = time.time(); import stock; print(time.time() - t)"


def stock_build_s(source: str, folder: Path) -> float:
    folder.mkdir()
    (folder / "stock.py").write_text(source, encoding="utf-8")
    settings = {"TORCH_EXTENSIONS_DIR": str(folder), "TORCH_CUDA_ARCH_LIST": "9.0"}
    printed = subprocess.check_output(
        [sys.executable, "-c", TIMED_IMPORT], cwd=folder, env=os.environ | settings
    )
    return float(printed.split()[-1])


def main() -> None:
    with scratch_workspace() as workspace, ThreadPoolExecutor(2) as threads:
        (workspace / "submissions" / PROBLEM / "ordinary.py").write_text(ORDINARY_FILE)
        project = Project.open(workspace, PROBLEM)
        variant, shape = project.registry.find("ordinary"), project.problem.shapes[0]
        builds = [
            threads.submit(
                stock_build_s, variant.render(shape, {"kTiles": tiles}).source, workspace / f"stock{tiles}"
            )
            for tiles in (1, 2)
        ]
        started = time.monotonic()
        document = harness(
            workspace, "tune", "--shape", shape.name, "--variant", "ordinary", "--trials", CONFIGURATIONS
        )
        whole_s, result = time.monotonic() - started, document["shapes"][shape.name]
        stock_s = [build.result() for build in builds]
    verified = result["statuses"]["ok"]
    loop_s = statistics.fmean(stock_s) * verified
    print(f"stock builds: {stock_s[0]:.1f} s and {stock_s[1]:.1f} s, so {loop_s:.0f} s for {verified}")
    for what, seconds in (
        ("built, verified and timed", result["screening_s"]),
        ("the whole command", whole_s),
    ):
        print(f"{what}: {seconds:.1f} s, {loop_s / seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
