"""Which architecture flags the judge's GPU can run."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.toolchains.architectures import with_one_nvidia_flag, without_amd_flags
from harness.toolchains.errors import Rejected


@pytest.mark.parametrize(
    ("flags", "listed", "gpu", "built"),
    [
        ("", "", "sm_90", "compute_90,code=sm_90"),
        ("-arch=native", "8.0", "sm_90", "compute_90,code=sm_90"),
        ("-arch=sm_80", "", "sm_90", "compute_80,code=sm_90"),
        ("-arch sm_90a", "", "sm_90", "compute_90a,code=sm_90a"),
        ("-arch=sm_90a", "", "sm_100", "compute_90,code=sm_100"),
        ("--gpu-architecture=compute_80 -code=sm_80", "", "sm_89", "compute_80,code=sm_80"),
        ("-gencode arch=compute_90a,code=sm_90a", "8.0", "sm_90", "compute_90a,code=sm_90a"),
        ("-gencode=arch=compute_80,code=[sm_80,compute_80]", "", "sm_100", "compute_80,code=sm_100"),
        ("-gencode=arch=compute_100f,code=sm_100f", "", "sm_100", "compute_100f,code=sm_100f"),
        ("", "8.0;9.0a 10.0", "sm_90", "compute_90a,code=sm_90a"),
        ("", "8.9+PTX", "sm_90", "compute_89,code=sm_90"),
        ("-arch=sm_100a", "", "sm_90", None),
        ("-arch=sm_90", "", "sm_89", None),
        ("-gencode=arch=compute_80,code=sm_80", "9.0", "sm_90", None),
        ("-gencode=arch=compute_90a,code=compute_90a", "", "sm_100", None),
        ("", "8.9", "sm_90", None),
        ("", "8.6", "sm_80", None),
    ],
)
def test_nvidias_flags(flags, listed, gpu, built):
    words = ["-O3", *flags.split(), "-DX=1"]
    if built:
        assert with_one_nvidia_flag(words, listed, gpu) == ["-O3", "-DX=1", f"-gencode=arch={built}"]
    else:
        with pytest.raises(Rejected, match=f"an {gpu} cannot run"):
            with_one_nvidia_flag(words, listed, gpu)


NUMBERS = st.sampled_from(["75", "80", "89", "90", "100"])


@settings(derandomize=True, max_examples=50)
@given(NUMBERS, st.lists(NUMBERS), st.sampled_from(["=", " "]), st.randoms())
def test_a_gpus_own_flag_is_chosen_from_among_any_others(own, others, joint, random):
    flags = [f"-gencode{joint}arch=compute_{one},code=sm_{one}" for one in (own, *others)]
    random.shuffle(flags)
    chosen = with_one_nvidia_flag(" ".join(flags).split(), "", f"sm_{own}")
    assert chosen == [f"-gencode=arch=compute_{own},code=sm_{own}"]


@pytest.mark.parametrize(
    ("flags", "listed", "runs"),
    [
        ("", "", True),
        ("--offload-arch=gfx950:xnack-", "", True),
        ("--offload-arch=gfx942", "gfx942;gfx950", True),
        ("--offload-arch=native", "gfx942", True),
        ("--offload-arch=gfx942", "", False),
        ("", "gfx942", False),
    ],
)
def test_amds_flags(flags, listed, runs):
    if runs:
        assert without_amd_flags(["-O3", *flags.split()], listed, "gfx950") == ["-O3"]
    else:
        with pytest.raises(Rejected, match="built for gfx942"):
            without_amd_flags(flags.split(), listed, "gfx950")
