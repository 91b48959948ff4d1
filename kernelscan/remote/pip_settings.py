"""pip's settings for indexes and connections, from the places where pip looks."""

from __future__ import annotations

import configparser
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import urljoin

import platformdirs
from distlib.index import DEFAULT_INDEX

from kernelscan.errors import UsageError
from kernelscan.text_files import read_text


@dataclass(frozen=True)
class PipSettings:
    index_url: str = urljoin(DEFAULT_INDEX, "/simple")
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    proxy: str | None = None
    cert: str | None = None
    client_cert: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    timeout: float = 15
    retries: int = 5

    @property
    def indexes(self) -> list[str]:
        return (
            [] if self.no_index else list(dict.fromkeys([self.index_url, *self.extra_index_urls]))
        )

    def with_indexes(self, index_url: str | None, extra: Sequence[str]) -> PipSettings:
        return replace(
            self,
            index_url=index_url or self.index_url,
            extra_index_urls=(*self.extra_index_urls, *extra),
            no_index=self.no_index and not index_url,
        )


def load_pip_settings() -> PipSettings:
    values = _from_files()
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            values[_key(name.removeprefix("PIP_"))] = value
    defaults = PipSettings()
    try:
        return PipSettings(
            index_url=values.get("index-url") or defaults.index_url,
            extra_index_urls=tuple(values.get("extra-index-url", "").split()),
            find_links=tuple(values.get("find-links", "").split()),
            no_index=values.get("no-index", "").lower() in ("1", "true", "yes", "on"),
            proxy=values.get("proxy") or None,
            cert=os.path.expanduser(values.get("cert", "")) or None,
            client_cert=os.path.expanduser(values.get("client-cert", "")) or None,
            trusted_hosts=tuple(values.get("trusted-host", "").split()),
            timeout=max(float(values.get("timeout", defaults.timeout)), 0.01),
            retries=int(values.get("retries", defaults.retries)),
        )
    except ValueError:
        raise UsageError("pip's timeout or retries setting is not a number") from None


def _key(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--").replace("default-timeout", "timeout")


def _from_files() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    for path in filter(os.path.isfile, _config_files()):
        try:
            parser.read_string(read_text(path))
        except configparser.Error:
            # Its message would quote the line, and with it perhaps a password.
            raise UsageError(f"{path}: pip's settings file is not valid") from None
    sections = filter(parser.has_section, ("global", "download", "install"))
    return {_key(name): value for section in sections for name, value in parser.items(section)}


def _config_files() -> list[str]:
    """From the weakest to the strongest."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    windows = sys.platform == "win32"
    shared = platformdirs.site_config_dir("pip", appauthor=False, multipath=True).split(os.pathsep)
    personal = [
        os.path.expanduser("~/pip" if windows else "~/.pip"),
        *([os.path.expanduser("~/.config/pip")] if sys.platform == "darwin" else []),
        platformdirs.user_config_dir("pip", appauthor=False, roaming=True),
    ]
    folders = [*shared, "/etc", *([] if os.path.exists(chosen) else personal), sys.prefix]
    name = "pip.ini" if windows else "pip.conf"
    return [*(os.path.join(folder, name) for folder in folders), chosen]
