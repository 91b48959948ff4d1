"""One reading of an environment's files, but for those that an earlier one already knows."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from kernelscan.binary.reader import FileFacts
from kernelscan.errors import ReadError, reading
from kernelscan.model.installation import Unjudged
from kernelscan.model.inventory import Inventory
from kernelscan.sources.files.folder import DiskFile
from kernelscan.sources.files.members import Member
from kernelscan.sources.files.walker import Walker
from kernelscan.sources.files.work import ScanOptions
from kernelscan.sources.installed.disk import sha256_of
from kernelscan.sources.installed.layout import Layout
from kernelscan.sources.installed.listing import Listing
from kernelscan.sources.installed.ownership import Evidence
from kernelscan.sources.installed.packages import ScannedFile, read_packages
from kernelscan.sources.installed.snapshot import Contents, FileKey, Snapshot
from kernelscan.sources.stamps import is_settled

_log = logging.getLogger(__name__)
_SOURCE_NOT_FOUND = "it is an editable install whose source folder was not found; scan that folder"


class EnvironmentScan:
    """The contents of an environment, and the errors of what could not be read."""

    def __init__(
        self, layout: Layout, options: ScanOptions, known: Mapping[FileKey, list[FileFacts]]
    ) -> None:
        self._began = time.time_ns()
        self._name = layout.name
        self._listing = Listing(layout)
        self._facts: dict[FileKey, list[FileFacts]] = {}
        self.errors = list(self._listing.folder.errors)
        self.contents = self._contents(self._scanned_files(options, known))

    def snapshot(self, view: str) -> Snapshot:
        """What a later run may rely on."""
        files = {
            key: facts for key, facts in self._facts.items() if is_settled(key[1], self._began)
        }
        stamps = self._listing.tree.stamps | self._listing.folder.stamps
        if self.errors or not all(is_settled(stamp, self._began) for stamp in stamps.values()):
            return Snapshot(files)
        return Snapshot(files, self.contents, view, stamps, name=os.urandom(16).hex())

    def _scanned_files(
        self, options: ScanOptions, known: Mapping[FileKey, list[FileFacts]]
    ) -> list[ScannedFile]:
        """Read each new file once, and keep every name of those that hold compiled code."""
        listing = self._listing
        files = listing.files()
        new = [file for file in files if self._key(file) not in known]
        _log.debug("reading %d of the %d files of %s", len(new), len(files), self._name)
        options.progress.expect(self._name, sum(file.size for file in new))
        read = listing.folder.map(new, partial(_read, self._name, options), options)
        results = dict(zip(new, read, strict=True))
        scanned = []
        for file, names in files.items():
            facts, error = results.get(file) or (known[self._key(file)], None)
            if not error:
                self._facts[self._key(file)] = facts
            if facts or error:
                for each in names:
                    fallback = Inventory(f"{each.name.partition('/')[0]} (no distribution)")
                    path = listing.path_of(each)
                    scanned.append(
                        ScannedFile(path, each.name, file, facts, error, fallback, each.outside)
                    )
        return scanned

    def _key(self, file: DiskFile) -> FileKey:
        return file.name, self._listing.folder.stamps[file.path]

    def _contents(self, files: list[ScannedFile]) -> Contents:
        tree, distributions = self._listing.tree, self._listing.distributions
        placed = []
        for package in read_packages(tree, distributions, files, Evidence(sha256_of)):
            if package.errors:
                self.errors += package.errors
            elif package.distribution:
                source = package.distribution.location.replace("/", os.sep)
                placed.append((replace(package.inventory, source=source), package.placement))
            elif package.inventory.holds_gpu_files:
                placed.append((replace(package.inventory, source=self._name), package.placement))
        unjudged = [
            Unjudged(distribution.named.title, _SOURCE_NOT_FOUND, may_hold_kernels=False)
            for distribution in distributions
            if distribution.is_editable and distribution not in self._listing.with_source
        ]
        return Contents(
            packages=tuple(placed),
            unjudged=tuple(unjudged),
            installed_by=tuple((each.named, each.installer) for each in distributions),
            binaries={tree.real_path(file.path): list(file.facts) for file in files if file.facts},
        )


def _read(
    source: str, options: ScanOptions, file: Member
) -> tuple[list[FileFacts], ReadError | None]:
    try:
        with reading(source):
            return [facts.moved(file.name, "") for facts in Walker(options).read(file)], None
    except ReadError as error:
        return [], error
