"""What the node asks of a worker about a job file."""

import msgspec

from ringmr.errors import BadInput
from ringmr.model.graph import Environment
from ringmr.model.submission import Code, Shape
from ringmr_node.worker.protocol import WorkerCall


class Examine(WorkerCall[Environment], frozen=True):
    """Learn from a job file's text what its processes need."""

    doing = "reading the job"
    code: bytes

    def run(self) -> Environment:
        from ringmr.shipping.code import environment_of

        return environment_of(msgspec.msgpack.decode(self.code, type=Code))


class Inspect(WorkerCall[Shape], frozen=True):
    """Load a job's code, to refuse it early if it is wrong and to learn which stages it needs."""

    doing = "loading the job"
    code: bytes

    def run(self) -> Shape:
        from ringmr.context import job_context
        from ringmr.operators.failures import describe
        from ringmr.shipping.code import LoadedCode

        code = LoadedCode(msgspec.msgpack.decode(self.code, type=Code))
        try:
            with job_context(code.params), code.active():
                return code.load().shape
        except BadInput:
            raise
        except (Exception, SystemExit) as error:
            message, traceback = describe(error)
            raise BadInput(f"loading the job failed: {message}\n{traceback}".strip()) from None
