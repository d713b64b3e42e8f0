from ringmr.data.filesystems.files import SourceFile as Source
from ringmr.data.filesystems.files import is_plain_path

__all__ = ["Source", "is_plain_path"]
