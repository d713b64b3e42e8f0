"""The names that clients and nodes both use in HTTP."""

MSGPACK = "application/msgpack"
RING_HEADER = "Ringmr-Ring"  # The ring's id, so that a client never takes another ring for its own.
STRANDED_HEADER = "Ringmr-Stranded"  # On a 503 that every other node would give too.
PREFER, WITH_RESULT = "Prefer", "return=representation"  # For a reply with the result, if there is one yet.
MISDIRECTED = 421  # The status when the request was meant for another ring or node.
