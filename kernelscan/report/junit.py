"""JUnit XML: a suite for each package, and a case for each GPU and for the rest of the policy."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kernelscan.model.inventory import Inventory
from kernelscan.policy.report import Run
from kernelscan.policy.rulings import Ruling
from kernelscan.report import messages
from kernelscan.report.document import Detail
from kernelscan.wording import plain


def render(run: Run, detail: Detail) -> str:
    root = Element("testsuites", name="kernelscan")
    for report in run.reports:
        package = report.package
        suite = _suite(root, f"{package.title} ({package.tag})" if package.tag else package.title)
        for verdict in report.verdicts:
            _case(
                suite,
                verdict.device,
                package,
                list(map(report.shown, report.about(verdict))),
                detail,
            )
        if report.about(None) or not report.verdicts:
            _case(suite, "policy", package, report.about(None), detail)
    if run.rulings or run.errors:
        suite = _suite(root, run.installation or "inputs")
        if run.rulings:
            _case(suite, "all packages", None, run.shown_shared_rulings, detail)
        for error in run.errors:
            case = _case(suite, f"read {error.source}", None, [], detail)
            SubElement(case, "error", message=plain(str(error)))
    for element in (root, *root):
        for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(name, str(len(element.findall(f".//{tag}"))))
    indent(root)
    # Character references keep it valid whatever the encoding of standard output.
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root).decode("ascii") + "\n"


def _suite(root: Element, name: str) -> Element:
    return SubElement(root, "testsuite", name=plain(name))


def _case(
    suite: Element, name: str, package: Inventory | None, rulings: Sequence[Ruling], detail: Detail
) -> Element:
    def described(chosen: list[Ruling]) -> str:
        return "\n\n".join(
            f"[{r.finding.rule}] " + "\n".join(messages.lines(package, r, detail)) for r in chosen
        )

    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=plain(name))
    if failed := [ruling for ruling in rulings if ruling.fails]:
        first = failed[0].finding
        failure = SubElement(case, "failure", type=first.rule.value, message=plain(first.headline))
        failure.text = described(failed)
    if others := [ruling for ruling in rulings if not ruling.fails]:
        SubElement(case, "system-out").text = described(others)
    return case
