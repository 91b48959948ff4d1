"""Marks for the tests that some systems cannot run, each with its reason."""

import ctypes
import sys

import pytest

IS_WINDOWS = sys.platform == "win32"
IS_WINE = IS_WINDOWS and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")


def wine_lacks(gap):
    """Skip a test under Wine. It still runs on Windows."""
    return pytest.mark.skipif(IS_WINE, reason=f"Wine lacks {gap}")


def needs_linux(what):
    return pytest.mark.skipif(sys.platform != "linux", reason=f"needs Linux for {what}")


# Wine 8 reports that it has made a link, and makes none.
needs_symlinks = wine_lacks("symbolic links")
