"""The pool of recycled buffers."""

import numpy as np

from cs_image._util import memory

SHAPE = 256, 256


def test_buffer_is_reused_only_after_its_views_are_freed():
    with memory.recycle_buffers():
        first = memory.allocate_array(SHAPE, np.float32)
        address = first.ctypes.data
        view = first[10:]
        del first
        second = memory.allocate_array(SHAPE, np.float32)
        assert not np.shares_memory(second, view)
        del view
        assert memory.allocate_array(SHAPE, np.float32).ctypes.data == address
    assert not memory._free_buffers
