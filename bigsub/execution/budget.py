"""How much fits in memory."""

from dataclasses import dataclass

from bigsub.errors import InputError
from bigsub.messages import show_bytes

#: Python, the libraries and the local scheduler.
BASELINE_BYTES = 200 << 20
#: A task's item or result is taken to be this many times smaller than all that the task holds.
RESULT_SHARE = 4


@dataclass(frozen=True)
class Needs:
    coordinator: int
    #: One task, with its result.
    task: int


@dataclass(frozen=True)
class Budget:
    #: The most that one machine may use.
    total: int
    #: Whether the tasks run on other machines than the coordinator.
    remote: bool = False

    def least(self, needs: Needs) -> int:
        if self.remote:
            return BASELINE_BYTES + max(needs.coordinator, needs.task)
        return BASELINE_BYTES + needs.coordinator + needs.task

    def fits(self, needs: Needs) -> bool:
        return self.least(needs) <= self.total

    def require(self, needs: Needs) -> None:
        if not self.fits(needs):
            raise InputError(
                f"This needs about {show_bytes(self.least(needs))} of memory, but only "
                f"{show_bytes(self.total)} is allowed. Use fewer components, a smaller block size "
                "or smaller images, or raise `memory`."
            )

    def slots(self, needs: Needs) -> int:
        """How many tasks may be under way at once."""
        self.require(needs)
        spare = self.total - BASELINE_BYTES - needs.coordinator
        return max(spare // max(needs.task // (RESULT_SHARE if self.remote else 1), 1), 1)
