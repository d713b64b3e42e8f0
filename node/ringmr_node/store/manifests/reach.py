"""Following pages down to all that they hold, for garbage collection."""

import logging
from collections.abc import Iterable

from ringmr.errors import DataLost
from ringmr.model.manifest import PAGE_MARK
from ringmr_node.cluster.tasks import all_of, now
from ringmr_node.store.blocks.blocks import segment_in
from ringmr_node.store.manifests.pages import Page, Pages, held_pages

log = logging.getLogger(__name__)

# No copy of a page may be readable for a passing reason. After so long, what it held is given up.
_LOST_SECONDS = 600.0
_READS_AT_ONCE = 32


class Reach:
    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self._holds: dict[str, list[str]] = {}  # By page, for those that were reached lately.
        self._lost: dict[str, float] = {}  # Since when.

    def forget_all_but(self, reached: set[str]) -> None:
        self._holds = {page: holds for page, holds in self._holds.items() if page in reached}
        self._lost = {page: since for page, since in self._lost.items() if page in reached}

    async def of(self, holds: Iterable[str]) -> set[str]:
        """These, and all that is below the pages among them. Raises if a page cannot be read."""
        reached, level = set[str](), set(holds)
        while level:
            reached |= level
            pages, below = sorted(each for each in level if each.startswith(PAGE_MARK)), set[str]()
            for at in range(0, len(pages), _READS_AT_ONCE):
                below.update(*await all_of(map(self._holds_of, pages[at : at + _READS_AT_ONCE])))
            level = below - reached
        return reached

    async def _holds_of(self, held: str) -> list[str]:
        if held in self._holds:
            return self._holds[held]
        name = held.removeprefix(PAGE_MARK)
        try:
            page = await self._pages.read(name)
        except DataLost:
            if now() < self._lost.setdefault(held, now()) + _LOST_SECONDS:
                raise
            log.warning("page %s of a dataset's manifest is lost, so the blocks that it listed go too", name)
            page = Page()
        self._holds[held] = [segment_in(name), *held_pages(page.children), *page.holds]
        return self._holds[held]
