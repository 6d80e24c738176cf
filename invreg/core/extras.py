"""Optional packages, imported on use."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra of invreg provides it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with invreg's extra "
            f"'{extra}'. In your copy of invreg, run: pip install \".[{extra}]\""
        ) from error
