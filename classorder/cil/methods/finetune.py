"""Fine-tuning: cross-entropy on the new classes alone. The lower reference."""

from ..method import Method
from ..phase import Phase


class Finetune(Method):
    name = "finetune"
    _later_phases_bear_bfloat16 = True

    def train_phase(self, phase: Phase) -> None:
        phase.fit(self.loss, phase.rows, _shared_as="cross-entropy")
