"""Finding the routes: any module below this package may have a table named `routes`."""

import pkgutil
from importlib import import_module

from aiohttp import web

from ringmr_node import api


def all_routes() -> list[web.RouteDef]:
    modules = (import_module(each.name) for each in pkgutil.walk_packages(api.__path__, f"{api.__name__}."))
    return [route for module in modules for route in getattr(module, "routes", ())]
