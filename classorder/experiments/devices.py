"""The device of a process that runs tasks. Torch is imported only where there may be a card."""

import getpass
import sys
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from tempfile import gettempdir

from ..errors import HeldError
from ..files import locked

_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's, and Windows' under WSL
_slots = ExitStack()  # held until this process ends


def checked_device(name: str) -> str:
    """`auto` resolved, and a device that is absent refused."""
    may_have_card = sys.platform != "linux" or any(Path(file).exists() for file in _DRIVERS)
    if name == "cpu" or (name == "auto" and not may_have_card and "torch" not in sys.modules):
        return "cpu"
    from ..training.device import choose_device

    return str(choose_device(name))


def cards_for(name: str) -> list[str]:
    """The devices that the processes of one machine share out."""
    chosen = checked_device(name)
    if not chosen.startswith("cuda") or ":" in name:
        return [chosen]
    from ..training.device import usable_cards

    return [f"cuda:{card}" for card in usable_cards()]


def own_device(name: str) -> str:
    """Unless one card is named, a machine's workers and jobs take the cards in turn."""
    if len(cards := cards_for(name)) == 1:
        return cards[0]
    folder = Path(gettempdir(), f"classorder-{getpass.getuser()}")
    for slot in count():
        with suppress(HeldError):
            _slots.enter_context(locked(folder, name=f"slot-{slot}"))
            break
    # The first has no index, so that a script which is alone still sees every card.
    return cards[slot % len(cards)] if slot else checked_device(name)


def is_poisoned(device: str) -> bool:
    """Whether a failed run has left this process unable to use its card."""
    if not (device.startswith("cuda") and "torch" in sys.modules):
        return False
    from ..training.device import cuda_is_poisoned

    return cuda_is_poisoned(device)
