"""The seeds of a stress test. Each follows from --seed and from what it is for."""

from collections.abc import Iterable

from ..hashing import digest

# Above the seeds that people type, and small enough for a script to multiply by a thousand.
LOWEST, HIGHEST = 10_000, 2_000_000


class Seeds:
    """Searches train with even seeds and confirmations with odd ones, so the two never meet."""

    def __init__(self, seed: int, taken: Iterable[int] = ()) -> None:
        self.seed, self._taken = seed, set(taken)

    def draw(self, *purpose: object) -> int:
        """For drawing orders, where a repeat does no harm."""
        return int(digest([self.seed, *purpose])[:8], 16)

    def to_search(self, *purpose: object) -> int:
        return self._unused(0, "search", *purpose)

    def to_confirm(self, *purpose: object) -> int:
        return self._unused(1, "confirm", *purpose)

    def _unused(self, parity: int, *purpose: object) -> int:
        seed = LOWEST + self.draw(*purpose) % ((HIGHEST - LOWEST) // 2) * 2 + parity
        while seed in self._taken:
            seed += 2
        self._taken.add(seed)
        return seed
