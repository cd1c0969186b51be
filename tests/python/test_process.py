"""nearcode as a guest in a process: signals, threads, other libraries and child processes."""

import importlib.util

import pytest

from support import DEVICES, needs_gpu, run_script


@pytest.mark.parametrize("device", DEVICES)
def test_ctrl_c_stops_a_search_that_would_take_many_minutes(tmp_path, device):
    # The signal comes from a Python thread, which could not run if the search held the GIL.
    script = f"""
        import os, signal, threading
        import numpy as np
        import nearcode

        signal.signal(signal.SIGINT, signal.default_int_handler)
        rows = np.random.default_rng(0).standard_normal((500_000, 64), np.float32)
        index = nearcode.Index(rows, device="{device}", threads=2, precision="float64")
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            index.search(np.broadcast_to(rows[0], (100_000_000, 64)), k=1)
        except KeyboardInterrupt:
            print("stopped", index.search(rows[5], k=1)[1])
    """
    assert run_script(tmp_path, script) == "stopped [5]\n"


def test_calls_share_threads_until_the_cache_is_cleared(tmp_path):
    script = """
        import os
        import numpy as np
        import nearcode

        def threads():
            return set(os.listdir("/proc/self/task"))

        rows = np.random.default_rng(0).standard_normal((3000, 32), np.float32)
        before = threads()
        nearcode.search(rows, rows, device="cpu", threads=3)
        ours = threads() - before
        indexes = [nearcode.Index(rows, device="cpu", threads=3) for _ in range(4)]
        for index in indexes:
            index.search(rows)
        print(len(ours), threads() - before == ours)
        del index, indexes
        nearcode.clear_cache()
        while threads() & ours:  # a thread that has been joined may be listed a moment longer
            pass
    """
    assert run_script(tmp_path, script) == "2 True\n"


USES = {
    "nearcode": "print(nearcode.search(rows, rows[7], k=1)[1].item())",
    "faiss": "print(faiss.knn(rows[7:8], rows, 1)[1].item())",
    "torch": "print(torch.cdist(torch.tensor(rows[7:8]), torch.tensor(rows)).argmin().item())",
}


@pytest.mark.parametrize("other", ["faiss", "torch"])
@pytest.mark.parametrize("nearcode_is_first", [True, False])
def test_beside_another_library(tmp_path, other, nearcode_is_first):
    if not importlib.util.find_spec(other):
        pytest.skip(f"{other} is not installed")
    first, second = ("nearcode", other) if nearcode_is_first else (other, "nearcode")
    script = f"""
        import {first}
        import numpy as np
        rows = np.random.default_rng(0).standard_normal((5000, 32), np.float32)
        {USES[first]}
        import {second}
        {USES[second]}
        {USES[first]}
    """
    assert run_script(tmp_path, script) == "7\n7\n7\n"


@needs_gpu
@pytest.mark.parametrize("order", ["ours, theirs", "theirs, ours"])
def test_either_of_nearcode_and_pytorch_may_load_cublas(tmp_path, order):
    if not importlib.util.find_spec("torch"):
        pytest.skip("torch is not installed")
    script = f"""
        import numpy as np
        rows = np.random.default_rng(0).standard_normal((5000, 64), np.float32)

        def ours():
            import nearcode
            return nearcode.Index(rows, device="cuda", route="cublas").search(rows, k=2)[1][7, 0]

        def theirs():
            import torch
            tensor = torch.tensor(rows).cuda()
            return (tensor @ tensor.T)[7].argmax()

        print([int(call()) for call in [{order}] * 2])
    """
    assert run_script(tmp_path, script) == "[7, 7, 7, 7]\n"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_in_a_multiprocessing_pool(tmp_path, method):
    script = f"""
        import multiprocessing
        import numpy as np
        import nearcode

        rows = np.random.default_rng(0).standard_normal((2000, 32), np.float32)
        index = nearcode.Index(rows, device="cpu", threads=2)

        def nearest(first):
            return index.search(rows[first : first + 500], k=1)[1]

        if __name__ == "__main__":
            nearest(0)  # starts the threads that a forked child lacks
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                print(np.concatenate(pool.map(nearest, range(0, 2000, 500))).ravel().tolist())
    """
    assert run_script(tmp_path, script) == f"{list(range(2000))}\n"
