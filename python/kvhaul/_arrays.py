"""A pool's own memory, as arrays."""

from kvhaul._native import Memory, Pool


class ByteArray:
    """For numpy.asarray on the host, and torch.as_tensor on a GPU. It keeps its pool open."""

    def __init__(self, pool: Pool, address: int, length: int, memory: Memory) -> None:
        self._pool = pool
        interface = {"version": 3, "shape": (length,), "typestr": "|u1", "data": (address, False)}
        if memory is Memory.DEVICE:
            self.__cuda_array_interface__ = interface
        else:
            self.__array_interface__ = interface


def arrays_of(pool: Pool, state: bool) -> list[ByteArray]:
    group_of = {
        plane.buffer: group.name
        for group in pool.layout.groups
        if group.state == state
        for field in group.fields
        for plane in field.planes
    }
    buffers = pool.state_buffers if state else pool.kv_buffers
    return [
        ByteArray(pool, address, buffers.lengths[i], pool.memory(group_of.get(i, "")))
        for i, address in enumerate(buffers.data_ptrs)
    ]
