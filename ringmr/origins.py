"""Telling the user's own code from that of Python, ringmr and installed packages."""

import importlib.util
import os
import sys
import sysconfig
from collections.abc import Mapping
from typing import Any

OUR_MODULES = "ringmr", "ringmr_node", "__main__"
PACKAGES_VARIABLE = "RINGMR_PACKAGES"  # The folder of a job's `requires`. Empty or unset with none.
_INSTALLED = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib"))


def is_users_own(module: str, location: str) -> bool:
    """Whether a node may lack the module, or have another version of it."""
    return bool(location) and not (
        module.partition(".")[0] in OUR_MODULES
        or {"site-packages", "dist-packages"} & set(location.split(os.sep))
        or location.startswith(_INSTALLED)
    )


def is_job_code(module: str, location: str) -> bool:
    """Whether the module is the user's own, and not of a package that was installed for `requires`."""
    packages = os.environ.get(PACKAGES_VARIABLE)
    return is_users_own(module, location) and not (packages and location.startswith(packages))


def finds_job_code(top: str) -> bool:
    """Whether importing the top-level module would, without importing it."""
    spec = importlib.util.find_spec(top)
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return top not in sys.stdlib_module_names and any(is_job_code(top, each) for each in places)


def is_users_namespace(names: Mapping[str, Any]) -> bool:
    """For a module's dict, or a function's globals. Those of a prompt or of `exec` are the user's too."""
    name = str(names.get("__name__"))
    if name == "__main__":
        return True
    top = name.partition(".")[0]
    for each in (names, getattr(sys.modules.get(top), "__dict__", {})):
        if location := each.get("__file__") or next(iter(each.get("__path__", ())), ""):
            return is_job_code(name, location)
    return top not in sys.stdlib_module_names
