"""The records of one load as a bucket's items, each under the key that one of its fields gives."""

from typing import Any

from ringmr.data.documents.extended_json import MARKS, bucket_key, canonical, decoded, python_key, typed
from ringmr.data.encoding.item_lines import line_reader
from ringmr.data.encoding.items import item_for, key_from
from ringmr.errors import BadInput
from ringmr.model.buckets import Item

_JSON_STARTS = tuple('-0123456789{["tfn')


class Loader:
    def __init__(self, field: str | None) -> None:
        """With no `field`, lines are those of an export."""
        self._field = field
        self._read_line = line_reader(field)
        self._first_was_text: bool | None = None  # Of the `_id`s that read as JSON.

    def items_in(self, line: bytes) -> list[Item]:
        """A line of documents may also be an array of them."""
        try:
            item = self._read_line(line)
        except BadInput as refusal:
            if self._field is None:
                raise
            try:
                value = decoded(line)
            except (ValueError, RecursionError):
                raise refusal from None
            is_array = isinstance(value, list) and all(isinstance(each, dict) for each in value)
            return list(map(self.item_of, value if is_array else [value]))
        if self._field == "_id" and item.key.startswith(_JSON_STARTS):
            item.key = self._key(decoded(line)["_id"])
        return [item]

    def item_of(self, record: object) -> Item:
        if not isinstance(record, dict) or self._field not in record:
            raise BadInput(f"the record has no field {self._field!r}: {record!r:.100}")
        return item_for(self._key(record[self._field]), record)

    def _key(self, value: Any) -> str:
        if self._field != "_id" and not (isinstance(value, dict) and MARKS.intersection(value)):
            if value is None:
                raise BadInput(f"the key field {self._field!r} is empty")
            return key_from(value)
        if isinstance(value, str) and not value.startswith(_JSON_STARTS):
            return value
        if not isinstance(value, str | int | float | dict | None):  # A table's date, say.
            return key_from(value)
        try:
            id = canonical(python_key(value))
            text = typed(id)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"the field {self._field!r} is no key: {error}") from None
        key, is_text = bucket_key(id), isinstance(text, str)
        if key == text:
            return key
        # 1 and "1" are two documents. Whichever type comes second in the load gets a longer key.
        if self._first_was_text is None:
            self._first_was_text = is_text
        if self._first_was_text:
            return text if is_text else f'{{"_id":{key}}}'
        return key
