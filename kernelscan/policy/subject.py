"""The input of a check: what to check, and which details its result must include."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from kernelscan.devices.naming import AnyDevice
from kernelscan.errors import ReadError
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import Inventory
from kernelscan.policy.settings import Settings


@dataclass(frozen=True)
class Subject:
    """An installation to check, with the settings and the baseline that apply to it."""

    installation: InstalledSet
    settings: Settings
    # It is one package that was given on its own: a wheel, a library or a folder.
    is_wheel: bool = False
    # This machine's GPUs, which stand in when the settings name none.
    detected: Sequence[AnyDevice] = ()
    # For a wheel: earlier builds, of which one is its counterpart.
    old_wheels: Sequence[Inventory] = ()
    old_installation: InstalledSet | None = None
    # As in `kernelscan diff`, where a fault that the baseline has too does not fail.
    only_regressions: bool = False
    # Set if it was to be judged on this machine's GPUs, and none was found.
    why_no_gpu: str = ""

    @classmethod
    def of_wheel(
        cls,
        package: Inventory,
        settings: Settings,
        *,
        detected: Sequence[AnyDevice] = (),
        old_wheels: Sequence[Inventory] = (),
        only_regressions: bool = False,
    ) -> Subject:
        """A wheel as an installation of one package."""
        return cls(
            InstalledSet(package.title, (package,)),
            settings,
            is_wheel=True,
            detected=detected,
            old_wheels=old_wheels,
            only_regressions=only_regressions,
        )

    @property
    def errors(self) -> tuple[ReadError, ...]:
        """The parts of it and of its baseline that could not be read."""
        old_errors = self.old_installation.errors if self.old_installation else ()
        return old_errors + self.installation.errors

    @property
    def own_package(self) -> int | None:
        """The position of the package under which findings about the whole subject are shown."""
        return 0 if self.is_wheel else None

    @property
    def is_wheel_diff(self) -> bool:
        """Whether it is a wheel that is only compared, and gets no verdicts of its own."""
        return self.is_wheel and self.only_regressions

    @property
    def gates_targets(self) -> bool:
        """Whether its targets are held against a list, a size or earlier wheels."""
        settings = self.settings
        return bool(
            self.old_wheels or settings.required or settings.forbid_ptx or settings.max_size
        )


class Matrices(Enum):
    """The choice of matrices in a result. A matrix is a verdict for every kind of GPU."""

    NONE = "none"
    # As the next, but not for a wheel that is held against a list of targets or a baseline.
    WITHOUT_GATE = "without a gate"
    # For each reported vendor of which no GPU was asked about.
    WITHOUT_GPU = "without a GPU"
    ALL = "all"


class Include(NamedTuple):
    """The costly details that a result includes. None of them changes a verdict."""

    matrices: Matrices = Matrices.NONE
    # Findings name every kernel, and not a few.
    all_kernels: bool = False
    # Which of a library's modules are specialised.
    module_kinds: bool = False
    # Which of a wheel's libraries are alternatives to each other.
    builds: bool = False
