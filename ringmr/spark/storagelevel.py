"""Spark's storage levels."""

from dataclasses import astuple, dataclass
from typing import ClassVar


@dataclass(frozen=True, repr=False)
class StorageLevel:
    """An RDD remembers its level. At any level but NONE, the ring stores it as it does any job's result."""

    NONE: ClassVar["StorageLevel"]
    DISK_ONLY: ClassVar["StorageLevel"]
    DISK_ONLY_2: ClassVar["StorageLevel"]
    DISK_ONLY_3: ClassVar["StorageLevel"]
    MEMORY_ONLY: ClassVar["StorageLevel"]
    MEMORY_ONLY_2: ClassVar["StorageLevel"]
    MEMORY_AND_DISK: ClassVar["StorageLevel"]
    MEMORY_AND_DISK_2: ClassVar["StorageLevel"]
    MEMORY_AND_DISK_DESER: ClassVar["StorageLevel"]
    OFF_HEAP: ClassVar["StorageLevel"]

    useDisk: bool
    useMemory: bool
    useOffHeap: bool
    deserialized: bool
    replication: int = 1

    def __repr__(self) -> str:
        return f"StorageLevel{astuple(self)}"

    def __str__(self) -> str:
        places = {"Disk": self.useDisk, "Memory": self.useMemory, "OffHeap": self.useOffHeap}
        form = "Deserialized" if self.deserialized else "Serialized"
        return " ".join([*filter(places.get, places), form, f"{self.replication}x Replicated"])


def _name_the_levels() -> None:
    for name in StorageLevel.__annotations__:
        if name.isupper():
            is_off_heap, copies = name == "OFF_HEAP", int(name[-1]) if name[-1].isdigit() else 1
            places = "DISK" in name or is_off_heap, "MEMORY" in name or is_off_heap, is_off_heap
            setattr(StorageLevel, name, StorageLevel(*places, name.endswith("DESER"), copies))


_name_the_levels()
