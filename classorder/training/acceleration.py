"""When and how a backbone runs compiled and in bfloat16."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from ..progress import log
from .device import failure_message, has_bfloat16, is_out_of_memory
from .recipe import Recipe

# Compiling pays only for long training on CUDA; on a CPU it gained nothing. The
# rule counts work rather than timing it, so that a resumed run decides as the first attempt did.
CUDA_STEPS = 10_000
# A study's worker meets several networks and modes; past torch's limit of 8 they run eagerly.
RECOMPILE_LIMIT = 64


@dataclass(frozen=True)
class Acceleration:
    compiled: bool = False
    cuda_graphs: bool = False
    bfloat16: bool = False


EAGER = Acceleration()
_current = ContextVar("acceleration", default=EAGER)
_failed: set[str] = set()  # fields of Acceleration
_NOTICES = {
    "cuda_graphs": "CUDA graphs failed (%s), so training goes on without them. "
    "--set compile=true skips the attempt.",
    "compiled": "Compilation failed (%s), so training goes on without it. It needs a C++ compiler, "
    "Python's headers and, on CUDA, a card that Triton supports. --set compile=false skips the "
    "attempt.",
}


def choose_acceleration(
    recipe: Recipe, device: torch.device, shape: tuple[int, ...], images: int
) -> Acceleration:
    """For training that will show `images` inputs of `shape` to the backbone, in all."""
    if len(shape) == 1:
        return EAGER
    compiled = bool(recipe.compile)
    if recipe.compile == "auto":
        is_long = images >= CUDA_STEPS * recipe.batch_size
        compiled = device.type == "cuda" and is_long and _can_compile(device)
    return Acceleration(
        compiled=compiled,
        cuda_graphs=compiled and recipe.compile is not True and device.type == "cuda",
        bfloat16=recipe.precision != "float32" and has_bfloat16(device),
    )


@contextmanager
def accelerated(acceleration: Acceleration) -> Iterator[None]:
    """One training step: every backbone called inside, a teacher too, runs this way."""
    if acceleration.compiled and acceleration.cuda_graphs:
        torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
    token = _current.set(acceleration)
    try:
        yield
    finally:
        _current.reset(token)


def with_fallback(passes: Callable[[], Tensor]) -> Tensor:
    """A step's forward and backward pass. Either may be the first to compile or record a graph.

    Where that fails, they are done again without CUDA graphs, and then without compilation.
    """
    how = as_run(_current.get())
    try:
        return passes()
    except Exception as error:  # those of torch, Triton and the C compiler share no base class
        if not how.compiled or is_out_of_memory(error):
            raise
        cause = failure_message(getattr(error, "inner_exception", error))
    part = "cuda_graphs" if how.cuda_graphs else "compiled"
    with accelerated(replace(how, **{part: False})):
        value = with_fallback(passes)  # a fault of the network or the loss is raised here
    if "compiled" not in _failed:
        log.warning(_NOTICES[part], cause)
    _failed.add(part)
    return value


def run_layers(layers: nn.Module, inputs: Tensor) -> Tensor:
    """Only these layers are compiled and cast, so heads may change and losses stay in float32."""
    how = as_run(_current.get())
    call = _call_compiled if how.compiled else _call
    if not how.bfloat16:
        return call(layers, inputs)
    with torch.autocast(inputs.device.type, torch.bfloat16):
        return call(layers, inputs).float()


def as_run(acceleration: Acceleration) -> Acceleration:
    """What has failed once, this process does without."""
    return replace(acceleration, **dict.fromkeys(_failed, False)) if _failed else acceleration


def compile_seconds() -> float:
    """The time that this process has spent compiling."""
    if "torch._dynamo.utils" not in sys.modules:
        return 0.0
    spent = torch._dynamo.utils.cumulative_time_spent_ns
    return (spent.get("entire_frame_compile", 0) + spent.get("entire_backward_compile", 0)) / 1e9


def _call(layers: nn.Module, inputs: Tensor) -> Tensor:
    outputs: Tensor = layers(inputs)
    return outputs


def _call_compiled(layers: nn.Module, inputs: Tensor) -> Tensor:
    cuda_graphs = as_run(_current.get()).cuda_graphs
    compiled = _compiled_call(cuda_graphs)
    # Torch keeps this setting for each thread, so it is made at every call.
    limit = max(torch._dynamo.config.recompile_limit, RECOMPILE_LIMIT)
    with torch._dynamo.config.patch(recompile_limit=limit):
        outputs = compiled(layers, inputs)
    # The next step's graph overwrites its outputs, which a method may want to keep.
    return outputs.clone() if cuda_graphs else outputs


@cache
def _compiled_call(cuda_graphs: bool) -> Callable[[nn.Module, Tensor], Tensor]:
    return torch.compile(_call, dynamic=False, mode="reduce-overhead" if cuda_graphs else None)


def _can_compile(device: torch.device) -> bool:
    if sys.platform != "linux" or not shutil.which("g++"):
        return False
    return find_spec("triton") is not None and torch.cuda.get_device_capability(device)[0] >= 7
