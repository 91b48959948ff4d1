"""Running a printed command as a user who pastes it would."""

import os
import shutil
import subprocess

POWERSHELLS = [path for path in map(shutil.which, ("powershell", "pwsh")) if path]


def paste(line, **options):
    """Run a line in sh, or on Windows in cmd."""
    return subprocess.run(line, shell=True, capture_output=True, **options)


def paste_into_powershell(powershell, line):
    # As an argument, the line would go through another round of quoting.
    command = [powershell, "-NoProfile", "-NonInteractive", "-Command", "iex $env:PASTED"]
    quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    return subprocess.run(command, env=os.environ | quiet | {"PASTED": line}, capture_output=True)
