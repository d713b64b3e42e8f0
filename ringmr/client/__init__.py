"""The asyncio client. `sync` wraps it for code that does not await."""
