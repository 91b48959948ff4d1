"""The formats that CI systems read, with a message for each finding: GitHub's, SARIF and JUnit."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, unquote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kernelscan.model.inventory import Inventory
from kernelscan.model.stored import Json
from kernelscan.policy.result import Diagnostic, Result
from kernelscan.report.document import Detail
from kernelscan.report.summary import conclusion
from kernelscan.version import __version__
from kernelscan.wording import plain


def _message(package: Inventory | None, diagnostic: Diagnostic, detail: Detail) -> str:
    """A finding as lines of text that name its package and its GPU."""
    finding = diagnostic.finding
    about = [package.title] if package else []
    if diagnostic.verdict is not None:
        about.append(f"on {diagnostic.verdict.device}")
    lines = [f"{' '.join(about)}: {finding.headline}" if about else finding.headline]
    if diagnostic.ignored_by:
        lines.append(f"Ignored: {diagnostic.ignored_by.reason}")
    else:
        lines += [f"{label}: {text}" for label, text in finding.details(detail.most_kernels)]
    return "\n".join(map(plain, lines))


def render_github(result: Result, detail: Detail) -> str:
    """The annotations of GitHub Actions."""
    lines = [_annotation("error", "unreadable input", plain(str(error))) for error in result.errors]
    for package, diagnostic in result.for_reader().diagnostics_by_package:
        # A step can show only ten of each level, so notes are left to -v.
        if diagnostic.level != "note" or detail.verbose:
            level = "notice" if diagnostic.level == "note" else diagnostic.level
            message = _message(package, diagnostic, detail)
            lines.append(_annotation(level, diagnostic.finding.rule, message))
    if result.exit_code == 0:
        titles = ", ".join(dict.fromkeys(package.package.title for package in result.packages))
        name = result.installation.name if result.installation else titles
        ending = conclusion(result)
        last_line = ending.text if ending else "Scanned; no check was asked for."
        lines.append(_annotation("notice", "result", plain(f"{name}: {last_line}")))
    return "".join(lines)


def _annotation(level: str, title: str, message: str) -> str:
    escaped = message.replace("%", "%25").replace("\n", "%0A")
    return f"::{level} title=kernelscan {title}::{escaped}\n"


def render_sarif(result: Result, detail: Detail) -> str:
    """A log in SARIF 2.1.0."""
    # Code scanning rejects a result without a location.
    default_source = "."
    if result.packages:
        default_source = result.packages[0].package.source
    elif result.installation:
        default_source = result.installation.name
    results = []
    for package, diagnostic in result.for_reader().diagnostics_by_package:
        source = package.source if package else default_source
        results.append(_sarif_result(diagnostic, _message(package, diagnostic, detail), source))
    rules = [
        {"id": rule, "shortDescription": {"text": rule.replace("-", " ")}}
        for rule in dict.fromkeys(diagnostic.finding.rule for diagnostic in result.diagnostics)
    ]
    errors = [{"level": "error", "message": _sarif_text(plain(str(e)))} for e in result.errors]
    run = {
        "tool": {"driver": {"name": "kernelscan", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": errors}],
        "results": results,
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _sarif_result(diagnostic: Diagnostic, message: str, source: str) -> Json:
    finding, ignore = diagnostic.finding, diagnostic.ignored_by
    location: Json = {"physicalLocation": {"artifactLocation": {"uri": _relative_uri(source)}}}
    if finding.library:
        location["logicalLocations"] = [{"name": plain(finding.library), "kind": "module"}]
    entry = {
        "ruleId": finding.rule,
        "level": diagnostic.level,
        "message": _sarif_text(message),
        "locations": [location],
    }
    if ignore:
        entry["suppressions"] = [{"kind": "external", "justification": ignore.reason}]
    return entry


def _sarif_text(text: str) -> Json:
    """A SARIF message, escaped because brackets make links and braces make placeholders."""
    text = text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _relative_uri(source: str) -> str:
    """A location relative to the checkout, which is the only kind that code scanning takes."""
    if "://" in source:
        source = unquote(source.partition("?")[0].rstrip("/").rpartition("/")[2])
    else:
        path, here = Path(os.path.abspath(source)), Path.cwd()
        source = path.relative_to(here).as_posix() if path.is_relative_to(here) else path.name
    return quote(source or ".", errors="backslashreplace")


def render_junit(result: Result, detail: Detail) -> str:
    """JUnit XML, with a suite for each package and a case for each GPU and for the rest."""
    root = Element("testsuites", name="kernelscan")
    for each in result.packages:
        package = each.package
        suite = _suite(root, f"{package.title} ({package.tag})" if package.tag else package.title)
        shown = each.for_reader()
        for verdict in each.verdicts:
            _case(suite, verdict.device, package, shown.about(verdict), detail)
        if each.about(None) or not each.verdicts:
            _case(suite, "policy", package, each.about(None), detail)
    if result.shared or result.errors:
        suite = _suite(root, result.installation.name if result.installation else "inputs")
        if result.shared:
            _case(suite, "all packages", None, result.for_reader().shared, detail)
        for error in result.errors:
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
    suite: Element,
    name: str,
    package: Inventory | None,
    diagnostics: Sequence[Diagnostic],
    detail: Detail,
) -> Element:
    """Add a test case, which fails if one of its diagnostics does."""

    def messages(chosen: list[Diagnostic]) -> str:
        return "\n\n".join(f"[{d.finding.rule}] {_message(package, d, detail)}" for d in chosen)

    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=plain(name))
    if failed := [diagnostic for diagnostic in diagnostics if diagnostic.fails]:
        first = failed[0].finding
        failure = SubElement(case, "failure", type=first.rule.value, message=plain(first.headline))
        failure.text = messages(failed)
    if others := [diagnostic for diagnostic in diagnostics if not diagnostic.fails]:
        SubElement(case, "system-out").text = messages(others)
    return case
