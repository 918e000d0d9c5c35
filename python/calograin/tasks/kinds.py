"""Tasks by their kind."""

import importlib
import inspect
import pkgutil
from pathlib import Path

from calograin import tasks
from calograin.errors import UserError, choices
from calograin.files import checksum
from calograin.tasks.base import Task

PLUGIN_PREFIX = "calograin_task_"
"""A module of this name on Python's path adds a kind."""
NO_KINDS = ("base", "kinds")


def _own_modules() -> dict[str, str]:
    names = (module.name for module in pkgutil.iter_modules(tasks.__path__))
    return {name: f"{tasks.__name__}.{name}" for name in names if name not in NO_KINDS}


def _plugin_modules() -> dict[str, str]:
    names = (module.name for module in pkgutil.iter_modules() if module.name.startswith(PLUGIN_PREFIX))
    return {name.removeprefix(PLUGIN_PREFIX): name for name in names}


def task_class(kind: str) -> type[Task]:
    modules = _own_modules()
    if kind not in modules:
        modules |= _plugin_modules()
    if kind not in modules:
        raise UserError(f"There is no kind of task '{kind}'. {choices(kind, modules)}")
    for _, found in inspect.getmembers(importlib.import_module(modules[kind]), inspect.isclass):
        if issubclass(found, Task) and getattr(found, "kind", None) == kind:
            return found
    raise UserError(f"The module {modules[kind]} has no subclass of Task whose kind is '{kind}'. Add one.")


def task_digest(task: Task) -> str:
    """It changes with the task's file, which may lie outside calograin."""
    return checksum(Path(inspect.getfile(type(task))))
