"""Makes each system ready to run a module."""

import ctypes
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import gpu_lock
import timing
from timing import Call
from workloads import Workload

F32_ERROR = 1e-4
# In a narrow type, Frit's error may be this many times eager's.
NARROW_ERROR_RATIO = 1.5


@dataclass
class Prepared:
    call: Call
    facts: dict[str, Any] = field(default_factory=dict)
    calls: int = 1  # of the model, in one `call`


def finish(target: str) -> None:
    if target == "cuda":
        torch.cuda.synchronize()


def release_memory(target: str) -> None:
    if target == "cuda":
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


def allow_tf32(is_allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = is_allowed


def relative_error(values: Any, reference: Tensor) -> float:
    difference = torch.as_tensor(values).double() - reference.double()
    return float(difference.norm() / reference.double().norm())


def converted(workload: Workload, dtype: torch.dtype) -> Workload:
    """The module is changed in place."""
    module, inputs = workload
    return module.to(dtype), tuple(x.to(dtype) if x.is_floating_point() else x for x in inputs)


def reference_output(workload: Workload, dtype: str) -> Tensor:
    """Flat. Computed in float64 for a workload in float32, and in float32 for a narrower one."""
    module, inputs = converted(workload, torch.float64 if dtype == "float32" else torch.float32)
    output = module(*inputs)
    module.to(getattr(torch, dtype))
    return output.flatten()


def check_frit(output: Tensor, eager: Tensor, reference: Tensor) -> dict[str, Any]:
    error = relative_error(output.flatten(), reference)
    allowed = F32_ERROR
    if eager.dtype != torch.float32 or torch.backends.cuda.matmul.allow_tf32:
        allowed = NARROW_ERROR_RATIO * relative_error(eager.flatten(), reference)
    return check_error(error, allowed)


def check_error(error: float, allowed: float) -> dict[str, Any]:
    if not error <= allowed:
        raise ValueError(f"wrong output: an error of {error:.2e}, of {allowed:.2e} allowed")
    return {"error": error, "allowed_error": allowed}


def compile_frit(workload: Workload, target: str, folder: Path, **options: Any) -> None:
    """The artifact has no weights, so the workload may be on the meta device."""
    import frit

    frit.compile(*workload, target=target, output=folder, no_weights=True, **options)


def load_frit(module: nn.Module, folder: Path) -> Any:
    import frit

    tensors = dict(module.named_parameters()) | dict(module.named_buffers())
    return frit.load(folder, {name: tensor.detach() for name, tensor in tensors.items()})


def captured(call: Call, repeats: int = 1) -> Prepared:
    """Replays `call` as a CUDA graph."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph(keep_graph=True)
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(repeats):
            output = call()
    graph.replay()
    torch.cuda.synchronize()

    nodes = ctypes.c_size_t()
    handle = ctypes.c_void_p(graph.raw_cuda_graph())
    ctypes.CDLL("libcuda.so.1").cuGraphGetNodes(handle, None, ctypes.byref(nodes))
    # The graph holds only addresses, so what it reads and writes must live as long as it does.
    graph.used = (call, output)
    return Prepared(graph.replay, {"kernels": nodes.value // repeats})


def set_up_inductor(target: str, frozen: bool, has_pool: bool) -> None:
    """Only a great many kernels repay a pool of compilers."""
    import torch._inductor.config
    from torch._inductor.runtime.benchmarking import benchmarker

    measure = benchmarker.benchmark_gpu

    # Inductor picks a kernel by the least of a hundred times. Another process's brief work spoils
    # few of those, but its own timing would spoil them all.
    def measure_in_turn(kernel: Call, *arguments: Any, **named: Any) -> Any:
        # The first call may compile the kernel and its launcher, which takes far longer.
        kernel()
        with gpu_lock.turn(alone=False), gpu_lock.named("inductor"):
            return measure(kernel, *arguments, **named)

    benchmarker.benchmark_gpu = measure_in_turn
    torch._inductor.config.freezing = frozen
    if target == "cuda":
        torch._inductor.config.compile_threads = 8 if has_pool else 1


def inductor(
    workload: Workload,
    frozen: bool,
    autotunes: bool,
    dynamic: bool = False,
    has_many_kernels: bool = False,
) -> Callable[..., Any]:
    module, inputs = workload
    set_up_inductor(inputs[0].device.type, frozen, has_pool=autotunes and has_many_kernels)
    mode = "max-autotune-no-cudagraphs" if autotunes else "default"
    compiled: Callable[..., Any] = torch.compile(module, mode=mode, dynamic=dynamic)
    compiled(*inputs)
    return compiled


def export_onnx(workload: Workload, folder: Path) -> Path:
    """A folder that is there already is taken to hold it."""
    with gpu_lock.beside(folder):
        if not folder.exists():
            partial = folder.with_name(f"{folder.name}.partial")
            partial.mkdir(exist_ok=True)
            torch.onnx.export(*workload, partial / "model.onnx", opset_version=20, verbose=False)
            partial.rename(folder)
    return folder / "model.onnx"


def open_onnxruntime(path: Path) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = timing.thread_count()
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def onnxruntime_call(workload: Workload, exported: Path) -> Call:
    session = open_onnxruntime(exported)
    feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), workload[1], strict=True)}
    return lambda: session.run(None, feed)[0]


def openvino_call(workload: Workload, exported: Path, in_int8: bool = False) -> Call:
    # Without this package, OpenVINO reports on its use to no one.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": timing.thread_count(),
        # Otherwise it takes one thread a core, whatever number it is given.
        "ENABLE_HYPER_THREADING": True,
    }
    core, arrays = openvino.Core(), [x.numpy() for x in workload[1]]
    model = core.read_model(exported)
    if in_int8:
        import nncf

        kind = None if workload[1][0].dim() == 4 else nncf.ModelType.TRANSFORMER
        model = nncf.quantize(model, nncf.Dataset([arrays]), model_type=kind, subset_size=1)
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(arrays, share_inputs=True, share_outputs=True)[0]
