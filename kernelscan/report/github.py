"""GitHub Actions annotations."""

from __future__ import annotations

from kernelscan.policy.report import Run
from kernelscan.report import messages
from kernelscan.report.conclusion import conclusion
from kernelscan.report.document import Detail
from kernelscan.wording import plain


def render(run: Run, detail: Detail) -> str:
    commands = [_command("error", "unreadable input", plain(str(error))) for error in run.errors]
    for package, ruling in run.shown_rulings:
        # A step can show only ten of each level, so notes are left to -v.
        if ruling.level != "note" or detail.verbose:
            level = "notice" if ruling.level == "note" else ruling.level
            message = "\n".join(messages.lines(package, ruling, detail))
            commands.append(_command(level, ruling.finding.rule, message))
    if not run.exit_code:
        names = ", ".join(dict.fromkeys(report.package.title for report in run.reports))
        result = conclusion(run) or "Scanned; no check was asked for."
        commands.append(
            _command("notice", "result", plain(f"{run.installation or names}: {result}"))
        )
    return "".join(commands)


def _command(level: str, title: str, message: str) -> str:
    escaped = message.replace("%", "%25").replace("\n", "%0A")
    return f"::{level} title=kernelscan {title}::{escaped}\n"
