"""Module discovery, so that a new feature family, view or command is one new file."""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType


def discover_modules(package: str, module_name: str | None = None) -> list[ModuleType]:
    """Import the public modules of `package` in order of name, or only `module_name`."""
    names = sorted(module.name for module in iter_modules(import_module(package).__path__))
    return [
        import_module(f"{package}.{name}")
        for name in names
        if not name.startswith("_") and module_name in (None, name)
    ]


def discover_modules_recursively(package: str) -> list[ModuleType]:
    """Import the public modules of `package` and of its subpackages, depth first by name."""
    modules = []
    for module in discover_modules(package):
        is_package = hasattr(module, "__path__")
        modules += discover_modules_recursively(module.__name__) if is_package else [module]
    return modules
