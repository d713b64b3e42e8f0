"""The runtime of the subjobs that list and inspect files."""

import msgspec

from ringmr.data.filesystems.open_file import OpenFile
from ringmr.data.formats.in_place import count_records
from ringmr.errors import BadInput, FileChanged, JobFailed, Unreachable
from ringmr.model.file_inputs import FileRange, FileScan, FileSet, Reading
from ringmr_node.connectors.files.calls import Inspect, ListFiles
from ringmr_node.connectors.files.inspections import keys_of
from ringmr_node.worker.protocol import Unseen
from ringmr_node.worker.task import Task


def count(file: OpenFile, given: FileRange, reading: Reading) -> bytes:
    return b"%d" % count_records(file, given, reading)


def run(task: Task) -> None:
    function, paths = msgspec.msgpack.decode(task.spec.operators[0].payload)
    scan: FileScan = task.spec.scan
    try:
        if function:
            found: object = dict(zip(keys_of(function, scan), Inspect(function, scan).run(), strict=True))
        else:
            found = ListFiles(FileSet(scan.reading, unlisted=paths), scan.access).run()
    except (FileChanged, Unreachable) as error:
        raise Unseen(str(error)) from None
    except BadInput as error:
        raise JobFailed(str(error)) from None
    task.write(0, msgspec.msgpack.encode(found), 1)
