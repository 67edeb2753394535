"""Attaches to test runners as they are imported, so that other Python programs load nothing more."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# For each module of a runner, the module here and the function in it that patches it.
HOOKS = {
    "_pytest.config": ("for_pytest", "patch_config"),
    "unittest": ("for_unittest", "patch_unittest"),
    "django.test.runner": ("for_unittest", "patch_django"),
}


class PatchingLoader:
    """Loads a module with its real loader, then patches it."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = self.loader
        module.__loader__ = self.loader
        self.loader.exec_module(module)
        hook, function = HOOKS[module.__name__]
        getattr(__import__(f"{__name__}.{hook}", fromlist=[function]), function)(module)


class Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in HOOKS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = PatchingLoader(spec.loader)
                return spec
        return None


def install() -> None:
    sys.meta_path.insert(0, Finder())
