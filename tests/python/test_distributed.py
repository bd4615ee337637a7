"""The backend for torch.distributed, under torchrun. Its ranks start once, and run distributed_ranks.py."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import ON_REAL_GPU, framework, python

ON_BOTH = [
    "reductions",
    "results_keep_their_type",
    "broadcasts_gathers_and_scatters",
    "reduce_scatter_and_all_to_all",
    "messages",
    "new_groups",
    "refusals_name_the_cause_on_every_rank",
    "ddp_gives_the_same_loss",
]
CHECKS = [f"{name} {device}" for name in ON_BOTH for device in ("cpu", "cuda")]
CHECKS += ["isend_never_blocks cpu", "calls_follow_the_current_stream cuda"]


@pytest.fixture(scope="module")
def ranks():
    framework("torch")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    script = [Path(__file__).with_name("distributed_ranks.py"), "cpu", *(["cuda"] if ON_REAL_GPU else [])]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        return subprocess.run([*torchrun, *script], capture_output=True, text=True, check=False)


def test_the_ranks_end_cleanly(ranks):
    assert ranks.returncode == 0, ranks.stderr


@pytest.mark.parametrize("check", CHECKS)
def test_the_backend_passes(ranks, check):
    if check.endswith("cuda") and not ON_REAL_GPU:
        pytest.skip("PyTorch's CUDA tensors need a real GPU")
    assert f"passed {check}\n" in ranks.stdout


def test_the_package_alone_imports_no_framework():
    assert python("import sys; print({'torch', 'cupy', 'jax'} & set(sys.modules))") == "set()"
