"""The asyncio client. `plain` wraps it for code that does not await."""
