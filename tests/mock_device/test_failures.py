"""The mock machine's start can be made to fail, as a real one's does."""

import pytest


def launched(cupy):
    out = cupy.empty(1, "int32")
    source = 'extern "C" __global__ void seven(int* out) { *out = 7; }'
    cupy.RawKernel(source, "seven")((1,), (1,), (out,))
    return out.item()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("exclusive", "cudaErrorDevicesUnavailable: CUDA-capable device.s. is/are busy"),
        ("full", "[Oo]ut of memory"),
        ("module load", "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"),
        ("launch", "CUDA_ERROR_LAUNCH_FAILED"),
    ],
)
def test_a_fault_lasts_for_its_block(mock_device, fault, message):
    import cupy

    with mock_device.failing(fault):
        assert cupy.cuda.runtime.getDeviceCount() == len(mock_device.CARDS)
        with pytest.raises(Exception, match=message):
            launched(cupy)
    assert launched(cupy) == 7


def test_no_device_and_an_old_driver(mock_device, monkeypatch):
    from cupy.cuda import runtime

    with mock_device.failing("no device"), pytest.raises(RuntimeError, match="cudaErrorNoDevice"):
        runtime.getDeviceCount()
    monkeypatch.setattr(mock_device.machine, "driver_version", 12_040)
    assert runtime.driverGetVersion() == 12_040
    with pytest.raises(RuntimeError, match="cudaErrorInsufficientDriver"):
        runtime.getDeviceCount()


def test_nvrtc_refuses_an_old_card(mock_device, monkeypatch):
    import cupy

    mock_device.plug_in(monkeypatch, "gtx1080")
    with pytest.raises(cupy.cuda.compiler.CompileException, match="gpu-architecture"):
        cupy.arange(3)
