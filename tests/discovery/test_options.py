"""The knobs that belong to a kernel language: Helion's `Config`, cuTile's hints and CUTLASS's shapes."""

import pytest
from variant_files import PROBLEM, S1, load

from harness.discovery.proposal import propose

CUTLASS = 'SRC = r"""\n#include <cutlass/cutlass.h>\n{};\n__global__ void run() {{}}\n"""\nUSED = SRC'
TWO_AXES = "import helion\ndef add(x):\n    for a, b in hl.tile([m, n]):\n        pass\n"


@pytest.mark.parametrize(
    ("top", "names", "config", "rendered"),
    [
        (
            "import helion\nUSED = helion.Config(loop_orders=[[0, 1, 2]], l2_groupings=[8], num_warps=4,\n"
            "    indexing=['pointer', 'block_ptr'], pid_type='flat')",
            "indexing indexing_2 l2_groupings loop_orders num_warps pid_type",
            {"loop_orders": "(2, 0, 1)", "l2_groupings": 16, "indexing_2": "pointer", "pid_type": "xyz"},
            "[[2, 0, 1]], l2_groupings=[16]",
        ),
        (
            TWO_AXES + "USED = helion.kernel(add, config=helion.Config(block_sizes=[8, 8], num_warps=4))",
            "block_size block_size_2 indexing l2_grouping loop_order num_warps pid_type",
            {"loop_order": "(1, 0)", "block_size_2": 64},
            "block_sizes=[8, 64], num_warps=4, loop_order=(1, 0))",
        ),
        (
            "from cuda import tile as t\n@t.kernel(num_ctas=2)\ndef USED(x):\n    pass",
            "num_ctas occupancy",
            {"num_ctas": 4, "occupancy": 2},
            "(num_ctas=4, occupancy=2)",
        ),
        (
            "import torch\nUSED = torch.compile(abs)",
            "mode",
            {"mode": "max-autotune"},
            'abs, mode="max-autotune")',
        ),
        (
            "import torch\nUSED = torch.compile(abs, mode='max-autotune')",
            "mode",
            {"mode": "default"},
            '"default")',
        ),
        ("import torch\nUSED = torch.compile(abs, options={})", "", {}, "options={})"),
        ("import re\nUSED = re.compile('a')", "", {}, "('a')"),
        (
            "cluster_shape = (1, 1, 1)\nUSED = f(cluster_shape)",
            "cluster_shape cluster_shape_2",
            {"cluster_shape_2": 2},
            "(1, 2, 1)",
        ),
        (
            CUTLASS.format(
                "using TileShape = Shape<_128, _128, _64>;\nusing ClusterShape = cute::Shape<_2,_1,_1>"
            ),
            "cluster_m cluster_n tile_k tile_m tile_n",
            {"tile_n": 256},
            "Shape<_128, _256, _64>",
        ),
        (
            CUTLASS.format(
                "using ShapeMMAThreadBlock = cutlass::gemm::GemmShape<128, 128, 32>;\n"
                "using InstructionShape = cutlass::gemm::GemmShape<16, 8, 16>"
            ),
            "block_k block_m block_n",
            {"block_k": 64},
            "GemmShape<128, 128, 64>",
        ),
    ],
)
def test_a_languages_options_are_found_and_rendered(tmp_path, top, names, config, rendered):
    original = load(tmp_path, f"{top}\ndef custom_kernel(data):\n    return USED(data)\n")
    variant = propose(original, PROBLEM).marked
    assert sorted(variant.knobs_for(S1)) == names.split()
    assert rendered in variant.render(S1, config).source
