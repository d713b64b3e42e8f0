"""The routes, by subject. Each module here has a table named `routes`."""

import pkgutil
from importlib import import_module

from aiohttp import web


def all_routes() -> list[web.RouteDef]:
    modules = (import_module(each.name) for each in pkgutil.iter_modules(__path__, f"{__name__}."))
    return [route for module in modules for route in module.routes]
