"""The sync client: the asyncio one, run in a thread of its own. Each module wraps its namesake."""
