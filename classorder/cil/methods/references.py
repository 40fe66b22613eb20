"""The lower and the upper reference: fine-tuning and joint training."""

from ..method import Method
from ..phase import Phase


class Finetune(Method):
    """Fine-tuning: cross-entropy on the new classes alone. The lower reference."""

    name = "finetune"
    _later_phases_bear_bfloat16 = True

    def train_phase(self, phase: Phase) -> None:
        phase.fit(self.loss, phase.rows, _shared_as="cross-entropy")


class Joint(Method):
    """Joint training: cross-entropy on every image seen so far. The upper reference."""

    name = "joint"
    _later_phases_bear_bfloat16 = True

    def train_phase(self, phase: Phase) -> None:
        phase.fit(self.loss, phase.rows, _shared_as="cross-entropy")

    def after_phase(self, phase: Phase) -> None:
        self.memory = [*self.memory, *phase.new_rows]
