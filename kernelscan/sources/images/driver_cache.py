"""The driver's cache as the user of an image finds it."""

from __future__ import annotations

import posixpath
from pathlib import PurePosixPath

from kernelscan.devices.nvidia import cache
from kernelscan.model.cache_folder import CacheFolder
from kernelscan.sources.images.manifests import Image
from kernelscan.sources.images.tree import ImageTree
from kernelscan.sources.images.users import ImageAccess, user_of


def cache_folder(tree: ImageTree, image: Image) -> CacheFolder | None:
    """The folder that an image's USER and ENV lead to. None if its user is not known."""
    user = user_of(tree, image.user)
    if user is None:
        return None
    # The runtime sets HOME if the image does not.
    variables = image.environment | {"HOME": image.environment.get("HOME") or user.home}
    folder = cache.linux_folder(variables, "image")
    if folder.obstacle:
        return folder
    folder = folder._replace(path=posixpath.join("/", image.working_folder, folder.path))
    return folder._replace(
        obstacle=cache.obstacle(tree.real_path(folder.path), ImageAccess(tree, user)),
        expects_volume=_expects_volume(folder, tree, image),
    )


def _expects_volume(folder: CacheFolder, tree: ImageTree, image: Image) -> bool:
    """Whether the image holds no cache, and points to a place that looks like a mount."""
    if tree.is_file(f"{folder.path}/{cache.INDEX}"):
        return False
    real = PurePosixPath(tree.real_path(folder.path))
    is_linked_elsewhere = real != PurePosixPath(folder.path)
    is_in_volume = any(real.is_relative_to(tree.real_path(volume)) for volume in image.volumes)
    home = image.environment.get("HOME")
    has_bare_home = bool(home and not tree.names(home))
    return folder.is_named or is_linked_elsewhere or is_in_volume or has_bare_home
