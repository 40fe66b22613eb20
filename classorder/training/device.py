"""Choosing the device, and setting it up for training."""

import ctypes
import platform
import re

import torch

from ..errors import InputError
from ..progress import warn_once

CANNOT_START = (
    "There is a GPU, but CUDA cannot start. Usually the driver is older than this torch needs: "
    "compare nvidia-smi's CUDA version with torch.version.cuda, and install a torch that fits."
)


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is CUDA, then Apple's MPS, then the CPU. A named device that is absent is an error."""
    name = str(name).strip().lower()
    # device_count asks the driver's tools, which also list cards that this torch cannot start.
    cannot_start = name.startswith(("auto", "cuda")) and (
        torch.cuda.device_count() and not torch.cuda.is_available()
    )
    if cannot_start and name != "auto":
        raise InputError(f"Device {name!r} is not available. {CANNOT_START} Or use --device cpu.")
    if cannot_start:
        warn_once(f"{CANNOT_START} Going on without the GPU.")
    if name == "auto":
        has_mps = torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    if not re.fullmatch(r"cpu|mps(:0)?|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"Unknown device {name!r}. Use auto, cpu, cuda, cuda:N or mps.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"Device {name!r} is not available: torch sees {torch.cuda.device_count()} CUDA "
            "devices. Use --device auto or --device cpu."
        )
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("Device 'mps' is not available. Use --device auto or --device cpu.")
    return device


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "cpu":
        threads = torch.get_num_threads()
        return f"cpu, {threads} thread{'s' * (threads > 1)}"
    return device.type


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cpu" and hasattr(torch.cpu, "get_capabilities"):  # older torch cannot tell
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def tune_for_training(device: torch.device) -> None:
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    elif platform.libc_ver()[0] == "glibc":
        # By default glibc hands each step's activations back to the kernel, and the next step
        # pays a page fault for every 4 kB of them.
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 32 << 20)
