"""The routes, by subject. Each module here has a table named `routes`, as each front end has."""

import pkgutil
from importlib import import_module
from types import ModuleType

from aiohttp import web

from ringmr_node.frontends import FRONTENDS


def route_modules() -> list[ModuleType]:
    own = [each.name for each in pkgutil.iter_modules(__path__, f"{__name__}.")]
    return [import_module(name) for name in (*own, *(f"ringmr_node.frontends.{n}.routes" for n in FRONTENDS))]


def all_routes() -> list[web.RouteDef]:
    return [route for module in route_modules() for route in module.routes]
