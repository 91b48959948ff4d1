"""Will this wheel work on that GPU? Only the names below are public."""

from kernelscan.api import Package, Policy, assert_supports, scan, scan_all
from kernelscan.errors import KernelscanError, ReadError, UsageError
from kernelscan.gate.report import Report
from kernelscan.gate.settings import Ignore
from kernelscan.predict.verdict import Finding, Outcome, Verdict
from kernelscan.version import __version__

__all__ = [
    "Finding",
    "Ignore",
    "KernelscanError",
    "Outcome",
    "Package",
    "Policy",
    "ReadError",
    "Report",
    "UsageError",
    "Verdict",
    "__version__",
    "assert_supports",
    "scan",
    "scan_all",
]
