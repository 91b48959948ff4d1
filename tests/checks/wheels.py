"""Helpers for tests that go from the bytes of a wheel to its verdict."""

import kernelscan
from tests import builders as b


def scan(files, **options):
    return kernelscan.scan(b.wheel(files), **options)


def summary(verdict):
    return verdict.outcome, [(f.rule, f.severity, f.library) for f in verdict.findings]
