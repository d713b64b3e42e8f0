import asyncio

from ringmr_node.cluster import database
from ringmr_node.cluster.database import DatabaseFile


async def test_a_checkpoint_does_not_lock_out_the_next(tmp_path, monkeypatch):
    results = []

    async def to_thread(function, *arguments):
        results.append(function(*arguments))  # A real thread may hold on to its result as long.

    monkeypatch.setattr(asyncio, "to_thread", to_thread)
    monkeypatch.setattr(database, "_CHECKPOINT_BYTES", 0)
    file = DatabaseFile(tmp_path / "node.sqlite")
    for number in range(4):
        file.save("number", number)
        await file.flush(synced=True)
    file.close()
    assert DatabaseFile(tmp_path / "node.sqlite").load("number", int) == 3
