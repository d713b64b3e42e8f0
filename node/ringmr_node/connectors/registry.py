"""Every source and sink, under the name by which Plans call for it."""

from ringmr.model.sinks import BucketTarget, DatasetTarget, FolderTarget, ResultTarget
from ringmr.model.sources import BlockSplit, BucketSplit, FileSplit
from ringmr.trust.sealing import Secrets
from ringmr_node.cluster.ring import Ring
from ringmr_node.connectors.blocks import BlockSource
from ringmr_node.connectors.buckets.lookup_source import LookupSource
from ringmr_node.connectors.buckets.lookups import LOOKUP
from ringmr_node.connectors.buckets.sink import BucketSink
from ringmr_node.connectors.buckets.source import BucketSource
from ringmr_node.connectors.datasets import DatasetSink
from ringmr_node.connectors.files.source import FileSource
from ringmr_node.connectors.folders.sink import FolderSink
from ringmr_node.engine.connectors import Connectors, ResultSink, SourceConnector
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers


def connectors_for(ring: Ring, store: Store, workers: Workers, secrets: Secrets) -> Connectors:
    return Connectors(
        sources={
            "exchange": SourceConnector(),
            BlockSplit.connector: BlockSource(ring, store),
            BucketSplit.connector: BucketSource(ring, store),
            FileSplit.connector: FileSource(workers, secrets),
            LOOKUP: LookupSource(store),
        },
        sinks={
            ResultTarget.connector: ResultSink(workers),
            DatasetTarget.connector: DatasetSink(store, workers),
            BucketTarget.connector: BucketSink(store, workers),
            FolderTarget.connector: FolderSink(ring, store, workers, secrets),
        },
    )
