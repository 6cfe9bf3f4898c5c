"""Factuality preference data from a model's own answers, and training on it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .schemas.errors import FactloomError, InputError

if TYPE_CHECKING:
    from .api.checking import check
    from .api.rewarding import reward
    from .api.running import Result, run

__all__ = ["FactloomError", "InputError", "Result", "check", "reward", "run"]
_MODULES = {"check": "checking", "reward": "rewarding", "run": "running", "Result": "running"}


def __getattr__(name: str) -> Any:
    """Imported when first used, so that importing the package takes no time."""
    if name not in _MODULES:
        raise AttributeError(f"module 'factloom' has no attribute {name!r}")
    return getattr(import_module(f".api.{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
