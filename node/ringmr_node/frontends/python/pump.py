"""Moving a job's pairs into the task's writer, in steps that suit their size."""

from ringmr.data.encoding.collectors import Collector, Pairs
from ringmr.data.encoding.frames import Columns
from ringmr.errors import JobFailed
from ringmr.operators.exchange.batches import PairBatch
from ringmr.operators.exchange.stepping import Stepper
from ringmr.operators.failures import describe
from ringmr_node.worker.writers import OutputWriter


class Pump:
    def __init__(self, rows: Collector, writer: OutputWriter, checks_keys: bool) -> None:
        self._rows = rows
        self._writer = writer
        self._checks_keys = checks_keys
        self._stepper = Stepper(rows, writer.budget)
        self._totals = writer.running_totals(self._stepper)

    def feed(self, pairs: Pairs) -> None:
        self._collect(self._totals.unfolded(pairs) if self._totals else pairs)

    def _collect(self, pairs: Pairs) -> None:
        for columns in self._stepper.steps(pairs):
            self._write(columns)
            del columns  # It may be large, and so may the next.

    def write(self, batch: PairBatch) -> None:
        self.flush()
        self._writer.write(batch)

    def write_whole(self, pairs: PairBatch | Columns) -> None:
        """Pairs of many records, none of which is to blame for an error."""
        self.flush()
        try:
            if isinstance(pairs, PairBatch):
                self._writer.write(pairs)
            else:
                self._writer.write_pairs(pairs, self._checks_keys)
        except (OSError, JobFailed):
            raise
        except Exception as error:
            raise JobFailed(*describe(error)) from None

    def flush(self) -> None:
        if self._totals:
            self._collect(self._totals.drain())
        if self._rows.keys:
            self._write(self._rows.drain())

    def _write(self, columns: Columns) -> None:
        try:
            self._writer.write_pairs(columns, self._checks_keys)
        except Exception as error:
            # Only in a step of one pair, as the first is, is the current record surely the cause.
            if self._stepper.step == 1 or isinstance(error, OSError | JobFailed):
                raise
            raise JobFailed(*describe(error)) from None

    def close(self) -> None:
        self.flush()
        self._stepper.close()
        self._writer.close()
