"""The wording of a finding in the formats that have no layout of their own."""

from __future__ import annotations

from kernelscan.model.inventory import Inventory
from kernelscan.policy.rulings import Ruling
from kernelscan.report.document import Detail
from kernelscan.wording import plain


def subject(package: Inventory | None, ruling: Ruling) -> str:
    parts = [package.title] if package else []
    if ruling.verdict is not None:
        parts.append(f"on {ruling.verdict.device}")
    return plain(" ".join(parts))


def lines(package: Inventory | None, ruling: Ruling, detail: Detail) -> list[str]:
    finding = ruling.finding
    about = subject(package, ruling)
    details = finding.details(detail.most_kernels)
    if ruling.ignored_by:
        details = [("Ignored", ruling.ignored_by.reason)]
    head = f"{about}: {finding.headline}" if about else finding.headline
    return [plain(line) for line in (head, *(f"{label}: {text}" for label, text in details))]
