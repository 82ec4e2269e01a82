import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from collannot_torch.extraction.cores import allowed_cores, single_core_threads


def test_our_threads_use_one_core_and_the_users_keep_their_setting():
    original = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with single_core_threads(2) as ours, ThreadPoolExecutor(1) as theirs:
            assert ours.submit(torch.get_num_threads).result() == 1
            assert theirs.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(original)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_only_the_cores_of_the_affinity_count():
    original = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(original)})
    try:
        assert allowed_cores() == 1
    finally:
        os.sched_setaffinity(0, original)
