"""The sync client's views."""

from ringmr.client import views
from ringmr.client.loop_runner import LoopRunner, blocking


class Views:
    def __init__(self, runner: LoopRunner, inner: views.Views) -> None:
        self._runner = runner
        self._inner = inner

    define = blocking(views.Views.define)
    get = blocking(views.Views.get)
    delete = blocking(views.Views.delete)
    info = blocking(views.Views.info)
    query = blocking(views.Views.query)
    temporary = blocking(views.Views.temporary)
