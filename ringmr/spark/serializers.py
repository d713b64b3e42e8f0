"""The serializers that a script may name. They have no effect, since the ring has its own encoding."""


class CPickleSerializer:
    """Spark's default."""


class MarshalSerializer:
    """Spark's quicker one for built-in values."""


PickleSerializer = CloudPickleSerializer = CPickleSerializer
