"""Joint training: cross-entropy on every image seen so far. The upper reference."""

from ..method import Method
from ..phase import Phase


class Joint(Method):
    name = "joint"
    _later_phases_bear_bfloat16 = True

    def train_phase(self, phase: Phase) -> None:
        phase.fit(self.loss, phase.rows, _shared_as="cross-entropy")

    def after_phase(self, phase: Phase) -> None:
        self.memory = [*self.memory, *phase.new_rows]
