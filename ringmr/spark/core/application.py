"""The half of a SparkContext that is not about RDDs: its settings, its files, and its jobs as a whole."""

import getpass
import os
import re
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ringmr import machine
from ringmr.client.sync.ring import Ring
from ringmr.settings import parse_size
from ringmr.spark import __version__, conf
from ringmr.spark.conf import VARIABLE_PREFIX, SparkConf
from ringmr.spark.core.files import SparkFiles
from ringmr.spark.errors import as_java_errors, java_error, refused
from ringmr.spark.plan.driver import Driver
from ringmr.spark.plan.jobs import Jobs
from ringmr.spark.plan.side_files import SideFiles
from ringmr.spark.resource import ResourceInformation
from ringmr.spark.util import local_properties

EXACT_BYTES = "spark.ringmr.exactBytes"  # A job with less input keeps to Spark's partitions throughout.
_GROUP, _DESCRIPTION, _TAGS = "spark.jobGroup.id", "spark.job.description", "spark.job.tags"
_LOG_LEVELS = "ALL", "DEBUG", "ERROR", "FATAL", "INFO", "OFF", "TRACE", "WARN"
_S3_SETTINGS = {
    "access.key": "key",
    "secret.key": "secret",
    "session.token": "token",
    "endpoint": "endpoint_url",
    "endpoint.region": "region",
}
_SEE_THE_DASHBOARD = "see the dashboard at `sc.uiWebUrl`, or `ringmr job ID`"


def _tags_in(properties: Mapping[str, str]) -> set[str]:
    return set(filter(None, properties.get(_TAGS, "").split(",")))


class Application:
    def __init__(self, settings: SparkConf, ring: Ring | None) -> None:
        self._conf = settings.setIfMissing("spark.master", "local[*]").setIfMissing(
            "spark.app.name", "pyspark-shell"
        )
        self.master = str(settings.get("spark.master"))
        self.appName = str(settings.get("spark.app.name"))
        self.sparkHome = settings.get("spark.home")
        self.environment = {
            key.removeprefix(VARIABLE_PREFIX): value
            for key, value in settings.getAll()
            if key.startswith(VARIABLE_PREFIX)
        }
        self.startTime = int(time.time() * 1000)
        self.applicationId = f"local-{self.startTime}"
        self.version = __version__
        self.resources: dict[str, ResourceInformation] = {}
        settings.set("spark.app.id", self.applicationId)
        self._jobs, self._files = Jobs(ring), SideFiles()
        self._driver: Driver | None = Driver(
            self._jobs, parse_size(settings.get(EXACT_BYTES) or "256KiB"), self._options
        )
        self._checkpoints: str | None = None
        SparkFiles._root = str(self._files.root)

    def __repr__(self) -> str:
        return f"<SparkContext master={self.master} appName={self.appName}>"

    def _live_driver(self) -> Driver:
        if self._driver is None:
            raise java_error("the SparkContext has been stopped")
        return self._driver

    def _options(self, action: str) -> dict[str, Any]:
        properties = local_properties.get()
        return {
            "name": f"{self.appName}: {properties.get(_DESCRIPTION) or action}",
            "params": {"properties": properties} if properties else {},
            "files": self._files.paths,
            "include": self._files.packages,
            # Workers' hashes are seeded already, and a job with no variables starts sooner.
            "env": {name: value for name, value in self.environment.items() if name != "PYTHONHASHSEED"},
        }

    def _storage_options(self) -> dict[str, Any]:
        given = {
            ours: self._conf.get(f"spark.hadoop.fs.s3a.{theirs}") for theirs, ours in _S3_SETTINGS.items()
        }
        if (endpoint := given["endpoint_url"]) and "://" not in endpoint:
            given["endpoint_url"] = f"https://{endpoint}"
        return {name: value for name, value in given.items() if value}

    def stop(self) -> None:
        """Cancel its jobs, and free what it has cached. Another context can then be made."""
        if self._driver is not None:
            self._driver = SparkFiles._root = None
            local_properties.set({})
            self._jobs.close()
            self._files.close()

    @property
    def ring(self) -> Ring:
        """The connection to its ring, for all else that ringmr does."""
        self._live_driver()
        return self._jobs.ring

    @property
    def uiWebUrl(self) -> str:
        """The address of the dashboard."""
        return self.ring.urls[0]

    @cached_property
    def defaultParallelism(self) -> int:
        """`spark.default.parallelism`, or the N of `local[N]`, or the ring's number of workers."""
        threads = re.fullmatch(r"local(?:\[(\d+)(?:\s*,\s*\d+)?\])?", self.master)
        if given := self._conf.get("spark.default.parallelism") or (threads and (threads[1] or 1)):
            return int(given)
        if self._jobs.is_temporary:
            return machine.cores()
        return max(1, sum(node.workers for node in self.ring.status().nodes if node.state == "alive"))

    @property
    def defaultMinPartitions(self) -> int:
        """The least number of partitions for files, unless a call gives another."""
        return min(2, self.defaultParallelism)

    def getConf(self) -> SparkConf:
        """A copy of its settings."""
        return SparkConf(loadDefaults=False).setAll(self._conf.getAll())

    def sparkUser(self) -> str:
        """The name of the user who runs the script."""
        return os.environ.get("SPARK_USER") or getpass.getuser()

    def setLogLevel(self, logLevel: str) -> None:
        """It has no effect, since the script's process logs nothing."""
        if logLevel.upper() not in _LOG_LEVELS:
            raise java_error(f"there is no log level {logLevel!r:.40}; choose from {' '.join(_LOG_LEVELS)}")

    @classmethod
    def setSystemProperty(cls, key: str, value: str) -> None:
        """One that begins with `spark.` is a default for later contexts."""
        conf.system_properties[key] = value

    @classmethod
    def getSystemProperty(cls, key: str) -> str | None:
        """What `setSystemProperty` set, or None."""
        return conf.system_properties.get(key)

    def setCheckpointDir(self, dirName: str) -> None:
        """Allow `checkpoint`. Nothing is written there, since the ring stores checkpoints."""
        self._checkpoints = os.fspath(dirName)

    def getCheckpointDir(self) -> str | None:
        """What `setCheckpointDir` set, or None."""
        return self._checkpoints

    def addFile(self, path: str, recursive: bool = False) -> None:
        """Send a file or a URL's content with every job, for `SparkFiles.get`."""
        with as_java_errors():
            self._files.add(path, recursive)

    def addArchive(self, path: str) -> None:
        """As `addFile`, for a zip or tar archive, which becomes a folder."""
        with as_java_errors():
            self._files.add_archive(path)

    def addPyFile(self, path: str) -> None:
        """As `addFile`, for a module or a zip file of them, which the script and its tasks can import."""
        with as_java_errors():
            self._files.add_python(path)

    @property
    def listFiles(self) -> list[str]:
        """The URLs of the files that were added."""
        return list(self._files.files.values())

    @property
    def listArchives(self) -> list[str]:
        """The URLs of the archives that were added."""
        return list(self._files.archives.values())

    def setLocalProperty(self, key: str, value: str | None) -> None:
        """For the jobs that this thread starts. None removes it."""
        others = {name: text for name, text in local_properties.get().items() if name != key}
        local_properties.set(others if value is None else others | {key: value})

    def getLocalProperty(self, key: str) -> str | None:
        """What `setLocalProperty` set in this thread, or None."""
        return local_properties.get().get(key)

    def setJobDescription(self, value: str | None) -> None:
        """What this thread's jobs are called on the dashboard."""
        self.setLocalProperty(_DESCRIPTION, value)

    def setJobGroup(self, groupId: str, description: str, interruptOnCancel: bool = False) -> None:
        """Put this thread's jobs in a group, for `cancelJobGroup`."""
        self.setLocalProperty(_GROUP, groupId)
        self.setJobDescription(description)

    def setInterruptOnCancel(self, interruptOnCancel: bool) -> None:
        """It has no effect, since cancelling always ends the tasks."""

    def getJobTags(self) -> set[str]:
        """The tags of this thread's jobs."""
        return _tags_in(local_properties.get())

    def addJobTag(self, tag: str) -> None:
        """Tag this thread's jobs, for `cancelJobsWithTag`."""
        if not tag or "," in tag:
            raise java_error(f"a job's tag is not empty and has no comma, unlike {tag!r:.100}")
        self.setLocalProperty(_TAGS, ",".join(self.getJobTags() | {tag}))

    def removeJobTag(self, tag: str) -> None:
        """Take one tag from this thread's later jobs."""
        self.setLocalProperty(_TAGS, ",".join(self.getJobTags() - {tag}) or None)

    def clearJobTags(self) -> None:
        """Take all tags from this thread's later jobs."""
        self.setLocalProperty(_TAGS, None)

    def cancelJobGroup(self, groupId: str) -> None:
        """Cancel the running jobs of that group. Their actions raise."""
        self._jobs.cancel(lambda properties: properties.get(_GROUP) == groupId)

    def cancelJobsWithTag(self, tag: str) -> None:
        """Cancel the running jobs that have the tag. Their actions raise."""
        self._jobs.cancel(lambda properties: tag in _tags_in(properties))

    def cancelAllJobs(self) -> None:
        """All of this context's. Other clients' jobs go on."""
        self._jobs.cancel(lambda _: True)

    statusTracker = refused("SparkContext.statusTracker", _SEE_THE_DASHBOARD)
    show_profiles = refused("SparkContext.show_profiles", _SEE_THE_DASHBOARD)
    dump_profiles = refused("SparkContext.dump_profiles", _SEE_THE_DASHBOARD)
