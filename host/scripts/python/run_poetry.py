"""Runs the Poetry that muster has brought. It has no setting for a mirror of PyPI, which a host may need."""

import os
import sys
from pathlib import Path

from poetry.console.application import main
from poetry.repositories import legacy_repository, pypi_repository

MIRROR = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL") or ""


class Mirror(legacy_repository.LegacyRepository):  # type: ignore[misc]
    def __init__(self, **options: object) -> None:
        super().__init__("PyPI", MIRROR, **options)

    def package(self, *which: object, **options: object) -> object:
        """A lock names no source for what comes from PyPI."""
        found = super().package(*which, **options)
        found._source_type = found._source_url = found._source_reference = None
        return found


if MIRROR.startswith("http"):
    pypi_repository.PyPiRepository = Mirror
if not Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "pypoetry").expanduser().is_dir():
    os.environ.setdefault("POETRY_CACHE_DIR", os.path.join(sys.prefix, "cache"))
sys.exit(main())
