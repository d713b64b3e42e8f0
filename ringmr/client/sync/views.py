"""The plain client's views."""

from ringmr.client import views
from ringmr.client.portal import Portal, blocking


class Views:
    def __init__(self, portal: Portal, inner: views.Views) -> None:
        self._portal = portal
        self._inner = inner

    define = blocking(views.Views.define)
    get = blocking(views.Views.get)
    delete = blocking(views.Views.delete)
    info = blocking(views.Views.info)
    query = blocking(views.Views.query)
    temporary = blocking(views.Views.temporary)
