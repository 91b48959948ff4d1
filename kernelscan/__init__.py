"""Will this wheel work on that GPU? Only the names below are public."""

from kernelscan.api.functions import diff, fetch, find, resolve, scan, scan_all, scan_environment
from kernelscan.api.policy import Policy, assert_supports
from kernelscan.api.results import Installation, Package, Report
from kernelscan.errors import KernelscanError, ReadError, UsageError
from kernelscan.gate.report import Suggestion
from kernelscan.gate.settings import Ignore
from kernelscan.predict.verdict import Finding, InstallationVerdict, Outcome, Verdict
from kernelscan.version import __version__

__all__ = [
    "Finding",
    "Ignore",
    "Installation",
    "InstallationVerdict",
    "KernelscanError",
    "Outcome",
    "Package",
    "Policy",
    "ReadError",
    "Report",
    "Suggestion",
    "UsageError",
    "Verdict",
    "__version__",
    "assert_supports",
    "diff",
    "fetch",
    "find",
    "resolve",
    "scan",
    "scan_all",
    "scan_environment",
]
