"""Keeps a process small and quick to start. It must run before the other modules are imported."""

import gc
import importlib
import platform
import sys
import typing
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_LIBRARIES = ("structlog", "redis", "celery.bootsteps", "celery.utils.threads")
# Those libraries load these if they are installed, for features that no service uses.
_OPTIONAL = ("cffi", "cryptography", "greenlet", "opentelemetry", "rich")
_M_ARENA_MAX = -8


def prepare_command() -> None:
    # Their `__init__` loads clients for OAuth and WebSockets, which the modules in use do not need.
    _leave_bare("kubernetes")
    _leave_bare("kubernetes.config")
    # By default a long list of objects starts a full collection every few thousand of them.
    gc.set_threshold(200_000, 10, 20)


def prepare_service() -> None:
    # Garbage would cost a service more memory than collecting it costs time.
    gc.set_threshold(20_000, 10, 20)
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        # Threads would get up to eight heaps a core, though the GIL lets one allocate at a time.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    _leave_bare("redis.asyncio")
    hidden = [name for name in _OPTIONAL if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        for name in _LIBRARIES:
            importlib.import_module(name)
    finally:
        for name in hidden:
            del sys.modules[name]


def freeze_imports() -> None:
    """No later collection need walk what they have built."""
    # redis-py and SQLAlchemy declare many, which only a type checker reads.
    typing.clear_overloads()
    gc.collect()
    gc.freeze()


def _leave_bare(package: str) -> None:
    """Its modules can still be imported, but its `__init__` is never run."""
    parent = package.rpartition(".")[0]
    outer = PathFinder.find_spec(parent) if parent else None
    spec = PathFinder.find_spec(package, outer.submodule_search_locations if outer else None)
    if spec and package not in sys.modules:
        sys.modules[package] = module_from_spec(spec)
