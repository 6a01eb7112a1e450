"""The memory check, under the limits of a container."""

import pytest

from cs_image import InputError
from cs_image._util import limits

CGROUP_V1_FILES = {
    "proc/self/cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "900",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "700",
    "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 300",
}
CGROUP_V2_FILES = {
    "proc/self/cgroup": "0::/jobs/7",
    "sys/fs/cgroup/jobs/7/memory.max": "max",
    "sys/fs/cgroup/jobs/memory.max": "900",
    "sys/fs/cgroup/jobs/memory.current": "700",
    "sys/fs/cgroup/jobs/memory.stat": "anon 400\ninactive_file 300",
}


@pytest.mark.parametrize("files", [CGROUP_V1_FILES, CGROUP_V2_FILES], ids=["v1", "v2"])
def test_memory_check_applies_the_cgroup_limit(tmp_path, monkeypatch, files):
    for relative_path, text in files.items():
        path = tmp_path / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    free_bytes = list(limits.iter_cgroup_free_bytes(tmp_path))
    assert free_bytes == [500]

    monkeypatch.setattr(limits, "iter_cgroup_free_bytes", lambda: free_bytes)
    with pytest.raises(InputError, match=r"0\.0 GB is free"):
        limits.check_image_size((3000, 3000))
