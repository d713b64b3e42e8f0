"""The protocol, version 3.0, with no I/O: bytes in, messages out, and the other way round."""
