"""What the CuPy backend uses of torch, over CuPy's arrays. PyPI's CPU build has none of it."""

from contextlib import contextmanager
from types import SimpleNamespace

import cupy


class Cuda:
    """``torch.cuda``, on its default stream, with an allocator that is plugged in."""

    class OutOfMemoryError(RuntimeError):
        pass

    def __init__(self):
        self.current, self.streams, self.live, self.failure = 0, set(), {}, None

    @contextmanager
    def device(self, index):
        before, self.current = self.current, index
        yield
        self.current = before

    def current_stream(self, device):
        return SimpleNamespace(cuda_stream=0)

    def get_allocator_backend(self):
        return "pluggable"

    def memory_reserved(self, device=None):
        raise RuntimeError("CUDAPluggableAllocator does not yet support getDeviceStats.")

    def caching_allocator_alloc(self, size, device, stream):
        if self.failure:
            return self.failure()
        self.streams.add(stream)
        memory = cupy.cuda.Memory(size)
        self.live[memory.ptr] = memory
        return memory.ptr

    def caching_allocator_delete(self, address):
        del self.live[address]


def module():
    cuda = Cuda()

    class Tensor:
        def __init__(self, array):
            self._array, self.shape = array, array.shape
            self.device = SimpleNamespace(index=array.device.id)

        def __dlpack_device__(self):
            return self._array.__dlpack_device__()

        def __dlpack__(self, *, stream, **options):
            """With the two refusals of torch's own."""
            if stream == 2:
                raise BufferError("per-thread default stream is not supported.")
            if self.device.index != cuda.current:
                raise BufferError("Can't export tensors on a different CUDA device index.")
            return self._array.__dlpack__(stream=stream, **options)

    return SimpleNamespace(Tensor=Tensor, cuda=cuda, version=SimpleNamespace(hip=None))
