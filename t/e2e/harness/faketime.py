"""An nginx on another clock, by libfaketime."""

from pathlib import Path

from .nginx import Nginx


def fake_time(nginx: Nginx, **settings: str) -> None:
    """Call it before nginx starts. The settings are libfaketime's environment variables."""
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    nginx.environment |= {"LD_PRELOAD": str(library), **settings}
