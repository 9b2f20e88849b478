"""Finds the Python class or function that `[folder/]module:Name` names."""

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from dryserve.errors import InputError, did_you_mean

Modules = dict[Path, ModuleType]  # Those of one run, so that its policies share their globals.


def module_file(reference: str) -> Path | None:
    """The module's source, if it is in the reference's folder (or else the current one)."""
    folder, module = _folder_and_module(reference)
    stem = folder.joinpath(*module.split("."))
    # os.path's test, since Path's raises on a name that is too long.
    found = filter(os.path.isfile, (Path(f"{stem}.py"), stem / "__init__.py"))
    return next(found, None) if module else None


def find(reference: str, place: str, modules: Modules) -> Callable[..., Any]:
    folder, module_name = _folder_and_module(reference)
    name = reference.rpartition(":")[2]
    sys.path.insert(0, str(folder.absolute()))  # So that it can import its neighbours.
    try:
        module = _import(module_name, module_file(reference), modules)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and module_name.startswith(error.name or "?"):
            raise InputError(
                f"{place}: there is no module {module_name} beside the scenario, in the current "
                "folder or installed."
            ) from None
        raise InputError(f"{place}: importing {module_name} {what_it_raised(error)}") from error
    finally:
        sys.path.remove(str(folder.absolute()))
    found: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(found):
        hint = did_you_mean(name, [key for key, value in vars(module).items() if callable(value)])
        raise InputError(f"{place}: {module_name} has no class or function {name}.{hint}")
    return found


def what_it_raised(error: BaseException) -> str:
    """The end of a sentence about a user's code, with the line at fault."""
    import traceback  # Kept out of start-up.

    ours = (str(Path(__file__).parent.parent), "src/dryserve", "<", str(Path(os.__file__).parent))
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)
    ]
    where = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return f"raised {type(error).__name__}{where}: {str(error).rstrip('.')}."


def _folder_and_module(reference: str) -> tuple[Path, str]:
    folder, module = os.path.split(reference.rpartition(":")[0])
    return Path(folder), module.removesuffix(".py")


def _import(name: str, file: Path | None, modules: Modules) -> ModuleType:
    """A lone file is run afresh for each run: two scenarios may each have one of that name."""
    if file is None or "." in name or file.name == "__init__.py":
        importlib.invalidate_caches()
        return importlib.import_module(name)
    imported = sys.modules.get(name)
    if imported and getattr(imported, "__file__", None) == str(file.absolute()):
        return imported
    if file.resolve() in modules:
        return modules[file.resolve()]
    module = modules[file.resolve()] = ModuleType(f"dryserve_policy_{name}")
    module.__file__ = str(file.absolute())
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    exec(compile(file.read_bytes(), module.__file__, "exec"), vars(module))
    return module
