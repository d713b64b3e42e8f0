"""From the name of a job's output to its target."""

from collections.abc import Sequence

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import BadInput
from ringmr.model.buckets import PREFIX, OutMode, check_bucket
from ringmr.model.dataset_files import reads
from ringmr.model.manifest import check_name, write_mode
from ringmr.model.sinks import BucketTarget, DatasetTarget, ResultTarget, Target
from ringmr.model.submission import Input
from ringmr_node.store.buckets.catalog import bucket_taken
from ringmr_node.store.store import Store


async def target_for(
    job: str,
    out: str | None,
    store: Store,
    *,
    overwrite: bool = False,
    append: bool = False,
    mode: OutMode | None = None,
    fold: str = "",
    inputs: Sequence[Input] = (),
) -> Target:
    """Ask before the `inputs` are resolved: a job that replaces its input must see all that it replaces."""
    if append and (out is None or out.startswith(PREFIX)):
        raise BadInput("`append` needs a dataset's name as `out`; for a bucket, choose an `out_mode`")
    if out is None or not out.startswith(PREFIX):
        if mode:
            raise BadInput("`out_mode` is for an output of the form bucket:NAME")
        if out is None:
            return ResultTarget()
        if write_mode(append, overwrite) == "append":
            return DatasetTarget(check_name(out), append=True)
        is_read = reads(inputs, check_name(out))
        return DatasetTarget(out, overwrite, (await store.datasets.head(out)).generation if is_read else None)
    if overwrite and mode not in (None, "replace"):
        raise BadInput(f"choose to overwrite or to {mode}, not both")
    name = check_bucket(out.removeprefix(PREFIX))
    present = await store.buckets.catalog.segment(name)
    if present and not (mode or overwrite):
        raise bucket_taken(name)
    segment = f"{checksum(f'{PREFIX}{job}'.encode()):016x}"  # The same for a resend.
    is_read = any(isinstance(each, str) and each.partition("?")[0] == out for each in inputs)
    base = present if is_read else None
    return BucketTarget(name, mode or ("replace" if overwrite else "create"), segment, fold, base)
