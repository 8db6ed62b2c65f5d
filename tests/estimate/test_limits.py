"""An estimate says when it is only a lower bound, and gives no number where it can have none."""

import shutil
import subprocess
import sysconfig

import pytest

SCORES = "scores = torch.randn(1 << 20, device='cuda')\n"


@pytest.mark.parametrize(
    "line",
    [
        "scores[scores > 0.5]",
        "scores.unique()",
        "count = int((scores > 0).sum()) * 4\ntorch.ones(count, 64, device='cuda')",
        "scores[: scores.argmax().item()]",
    ],
)
def test_a_size_from_made_up_values_gives_a_lower_bound_and_its_line(line, folder):
    done = folder.estimate(SCORES + line)
    assert "at least" in done.stdout.splitlines()[0]
    assert "decided at job.py:4 in <module>" in done.words
    assert (done.row["recommended_mib"], done.row["warnings"]) == ("", "estimated;depends_on_values")


@pytest.mark.parametrize(
    "lines",
    [
        "kept = (scores.cpu() > 0).nonzero()\ntorch.ones(len(kept), 64).cuda()",
        "kept = (scores.cpu().numpy() > 0).nonzero()[0]\ntorch.ones(len(kept), 64).cuda()",
    ],
)
def test_a_size_that_is_decided_on_the_host_gives_a_lower_bound_too(lines, folder):
    assert "decided at job.py:4 in <module>" in folder.estimate(SCORES + lines).words


def test_the_hosts_real_data_keeps_its_values(folder):
    done = folder.estimate("""
        import numpy
        data = torch.from_numpy(numpy.tile(numpy.float32([[0], [1]]), (1 << 19, 10))) * 2 - 1
        print(data[data[:, 0] > 0].cuda().shape)
        # Nothing that is on the GPU comes after this.
        torch.randn(1 << 20, device="cuda").cpu().unique()
    """)
    assert (done.printed, done.row["warnings"]) == ("torch.Size([524288, 10])\n", "estimated")


def test_real_masks_and_logged_numbers_give_no_lower_bound(folder):
    done = folder.estimate(
        SCORES
        + """
assert scores[torch.arange(1 << 20, device="cuda") % 4 == 0].shape == (1 << 18,)
correct = 0
for step in range(3):
    correct += (torch.zeros(8, 3, device="cuda") + scores[:3]).argmax(1).sum().item()
    print(f"{correct / 8:.2f}", float(scores.mean()))
"""
    )
    assert done.row["warnings"] == "estimated"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("try:\n    torch.ones(1).to('cuda:1')\nexcept BaseException:\n    pass", "it uses a second GPU, cuda:1"),
        (
            "import threading\nthreading.Thread(target=lambda: scores.view(3, -1)).start()",
            "one of its threads failed with RuntimeError",
        ),
        ("import cupy", "it imports cupy, and only PyTorch's memory can be estimated"),
        ("import triton\ntriton.runtime.KernelInterface()[1]", "it launches a Triton kernel"),
        ("import ctypes\nctypes.CDLL('libcuda.so.1')", "it calls CUDA itself"),
        (
            "library = torch.library.Library('own', 'DEF')\nlibrary.define('fast(Tensor it) -> Tensor')\nlibrary.impl('fast', abs, 'CUDA')\ntorch.ops.own.fast(scores)",
            "it calls own::fast, a compiled CUDA extension",
        ),
        (
            "from torch.utils.cpp_extension import load\nload('own', ['own.cu'])",
            "it builds own, a compiled CUDA extension",
        ),
        (
            "import os\nif os.fork():\n    os.wait()\nelse:\n    scores + 1",
            "it uses the GPU from more than one process",
        ),
        (
            "import os\nif os.fork():\n    os.wait()\nelse:\n    scores + 1\n    os.kill(os.getpid(), 9)",
            "it uses the GPU from more than one process",
        ),
    ],
)
def test_what_cannot_be_estimated_gets_one_line_and_no_number(script, cause, folder):
    folder.write("", "cupy.py")
    folder.write("class runtime:\n    class KernelInterface: pass", "triton.py")
    done = folder.estimate(SCORES + script, code=125)
    assert f"there is no estimate, since {cause}" in done.stderr.splitlines()[-1]
    assert done.stderr.endswith("minvram find -- python3 job.py\n")
    assert (done.stdout, done.row["minimum_mib"]) == ("", "")


def test_a_compiled_extension_ends_the_estimate_only_once_it_is_called(folder):
    (folder.path / "fast.c").write_text("""
        #include <Python.h>
        void __cudaRegisterFatBinary(void) {}
        static PyObject *go(PyObject *module, PyObject *unused) { Py_RETURN_NONE; }
        static PyMethodDef methods[] = {{"go", go, METH_NOARGS}, {0}};
        static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", 0, -1, methods};
        PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
    """)
    subprocess.run(
        [shutil.which("cc"), "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "fast.c", "-o", "fast.so"],
        cwd=folder.path,
        check=True,
    )
    done = folder.estimate(SCORES + "import fast\nprint('imported')\nfast.go()", code=125)
    assert done.printed == "imported\n"
    assert "it calls fast.go, a compiled CUDA extension" in done.stderr


def test_a_program_that_fails_or_never_uses_the_gpu_has_no_estimate(folder):
    done = folder.estimate(SCORES + "scores.view(1024, 1024) @ torch.ones(3, 1 << 17).cuda()", code=125)
    assert (done.row["status"], done.minimum) == ("workload_failed", 0)
    assert "cannot be multiplied" in done.stderr
    assert folder.estimate("torch.ones(1 << 20) * 2", code=125).row["status"] == "no_gpu_use"


def test_a_compiled_model_is_estimated_as_it_is_and_says_so(folder):
    done = folder.estimate("torch.compile(nn.Linear(8, 8).cuda(), mode='max-autotune')(torch.ones(8).cuda())")
    assert done.row["warnings"] == "estimated;not_compiled"
    assert "the estimate is of the eager program" in done.words


def test_an_endless_loop_is_stopped_once_its_memory_repeats(folder):
    script = """
        model, losses = nn.Sequential(*[nn.Linear(1024, 1024) for _ in range(20)]).cuda(), []
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(%d):
            loss = model(torch.ones(128, 1024, device="cuda")).sum()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.detach())
    """
    short, endless = folder.estimate(script % 3), folder.estimate(script % 10**12)
    assert (short.row["warnings"], endless.row["warnings"]) == ("estimated", "estimated;loop_stopped")
    # Its losses fill one more small segment.
    assert 0 <= endless.minimum - short.minimum <= 2
    assert "at least" in endless.words


def test_a_long_loop_within_one_call_runs_to_what_follows_it(folder):
    (folder.path / "site-packages").mkdir()
    folder.write(
        """
        import minvram_estimator.loops
        minvram_estimator.loops.REPEATING = (100, 15)
        def denoise(latents):
            for _ in range(1000):
                latents = latents + 1
            return latents.repeat(500)
    """,
        "site-packages/pipeline.py",
    )
    done = folder.estimate(
        "import pipeline\n" + SCORES + "pipeline.denoise(scores)", PYTHONPATH=str(folder.path / "site-packages")
    )
    assert done.minimum > 2000
    assert done.row["warnings"] == "estimated"


def test_a_loop_that_leaks_gets_no_cap_to_ask_for(folder):
    done = folder.estimate(
        "import minvram_estimator.loops\nminvram_estimator.loops.RISING = (100, 90)\nkept = []\nwhile True:\n    kept.append(torch.ones(1 << 20, device='cuda'))"
    )
    assert (done.row["recommended_mib"], done.row["warnings"]) == ("", "estimated;loop_rising")
