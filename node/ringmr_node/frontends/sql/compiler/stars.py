"""What stands for several columns: `*`, `* LIKE`, `COLUMNS(...)` and its unpacked form."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ringmr_node.frontends.sql.compiler.catalog import parts_of_type, value_of
from ringmr_node.frontends.sql.compiler.context import Context
from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, printed, reference, refusal
from ringmr_node.frontends.sql.compiler.parameters import literal
from ringmr_node.frontends.sql.compiler.scopes import Field, Scope

_NAME = "__name"
_GROUP = re.compile(r"\\([\d\\])")  # In an alias.


class _Column(NamedTuple):
    value: Syntax  # Its alias is the name that RENAME or REPLACE gives it.
    pattern: str = ""  # The regular expression that chose it.

    @property
    def name(self) -> str:
        return str(self.value["column_names"][-1]) if self.value["class"] == "COLUMN_REF" else ""


@dataclass(frozen=True)
class Stars:
    context: Context
    scope: Scope

    def expanded(self, expression: Syntax) -> list[Syntax]:
        """One expression for each column of the star in it, with the name that DuckDB gives that."""
        if not (self.context.has_stars and _first_star(expression)):
            return [expression]
        expression = self._unpacked(expression)
        if not (star := _first_star(expression)):
            return [expression]
        alias = expression["alias"]
        if star is expression or _is_filter(expression, star):
            columns = self._chosen(star) if star is expression else self._filtered(expression, star)
            return [each.value | {"alias": _alias(alias, each) or each.value["alias"]} for each in columns]
        if not star["columns"]:
            raise refusal(f"{printed(star)} in an expression", "list the columns")
        return [
            _with_star_as(expression, each.value | {"alias": ""})
            | {"alias": _alias(alias, each) or each.name}
            for each in self._chosen(star)
        ]

    def _unpacked(self, expression: Syntax) -> Syntax:
        def change(part: Syntax) -> list[Syntax] | None:
            if part.get("type") == "OPERATOR_UNPACK":
                return self.expanded(part["children"][0])
            if "name" in part and (values := change(part["expression"])) is not None:  # An argument.
                return [part | {"expression": each} for each in values]
            return None

        changed: Syntax = _rewritten(expression, change)
        return changed

    def _chosen(self, star: Syntax) -> list[_Column]:
        columns = self._listed(star)
        if not (chooser := star.get("expr")):
            return columns
        # A lambda is parsed as list_filter(*, lambda).
        names, choice = literal([each.name for each in columns]), _with_star_as(chooser, reference(_NAME))
        wanted = value_of(f"{printed(choice)} FROM (SELECT {names}) AS __rows({_NAME})")
        if isinstance(wanted, str):
            return _passing(columns, f"regexp_matches({_NAME}, {literal(wanted)})", wanted)
        kept = set(map(folded, wanted))
        return [each for each in columns if folded(each.name) in kept]

    def _filtered(self, test: Syntax, star: Syntax) -> list[_Column]:
        is_similar = test.get("function_name") == "regexp_full_match"
        pattern = value_of(printed(test["arguments"][1]["expression"])) if is_similar else ""
        return _passing(self._listed(star), printed(_with_star_as(test, reference(_NAME))), pattern)

    def _members(self, table: str) -> list[tuple[Field, Syntax]]:
        """The columns of that table, or else the fields of the struct of that name."""
        scope = self.scope
        if fields := scope.of_table(table) if table else [each for each in scope.fields if not each.hidden]:
            return [(each, reference(each.name) | {"resolved": each.id}) for each in fields]
        if not (struct := scope.resolve([table], self.context.new_id)):
            raise refusal(f"{table}.*", "list the columns")
        names = [name for name, _ in parts_of_type(self.context.type_of(struct))]
        return [(Field(name, "", folded(table)), reference(table, name)) for name in names]

    def _listed(self, star: Syntax) -> list[_Column]:
        def names(named: Syntax, each: Field) -> bool:
            if folded(named["column"]) != folded(each.name):
                return False
            if named["table"] and not each.table:
                raise refusal(f"{printed(star)}, over a column of USING,", "list the columns")
            return folded(named["table"]) in ("", each.table)

        excluded = [{"table": "", "column": name} for name in star["exclude_list"]]
        excluded += star["qualified_exclude_list"]
        replaced = {folded(each["key"]): each for each in star["replace_list"]}
        done: set[str] = set()  # Of several columns with a name that is replaced, only the first stays.
        columns = []
        for each, value in self._members(star["relation_name"]):
            if folded(each.name) in done or any(names(named, each) for named in excluded):
                continue
            if new := replaced.get(folded(each.name)):
                done.add(folded(each.name))
                value = new["value"] | {"alias": new["key"]}
            renames = (rename["value"] for rename in star["rename_list"] if names(rename["key"], each))
            columns.append(_Column(value | {"alias": next(renames, value["alias"])}))
        return columns


def _first_star(part: Any) -> Syntax | None:
    """A subquery's stars are its own."""
    if isinstance(part, dict):
        if part.get("class") == "STAR":
            return part
        part = [each for field, each in part.items() if field != "subquery"]
    return next(filter(None, map(_first_star, part)), None) if isinstance(part, list) else None


def _rewritten(part: Any, change: Callable[[Syntax], list[Syntax] | None]) -> Any:
    """With each part that `change` has something for replaced by that: by several only in a list."""
    if isinstance(part, list):
        return [new for each in part for new in _changed(each, change)]
    if isinstance(part, dict):
        return {
            field: each if field == "subquery" else _changed(each, change)[0] for field, each in part.items()
        }
    return part


def _changed(part: Any, change: Callable[[Syntax], list[Syntax] | None]) -> list[Any]:
    changed = change(part) if isinstance(part, dict) else None
    return [_rewritten(part, change)] if changed is None else changed


def _with_star_as(expression: Syntax, value: Syntax) -> Syntax:
    changed: Syntax = _rewritten(expression, lambda part: [value] if part.get("class") == "STAR" else None)
    return changed


def _is_filter(expression: Syntax, star: Syntax) -> bool:
    """Whether it is `* LIKE pattern`, or a relative of that."""
    if expression["type"] == "OPERATOR_NOT":
        return _is_filter(expression["children"][0], star)
    is_test = expression["class"] == "FUNCTION" and len(expression["arguments"]) > 1
    return is_test and expression["arguments"][0]["expression"] is star and not star["columns"]


def _passing(columns: list[_Column], test: str, pattern: str) -> list[_Column]:
    verdicts = value_of(f"list_transform({literal([each.name for each in columns])}, lambda {_NAME}: {test})")
    return [each._replace(pattern=pattern) for each, passes in zip(columns, verdicts, strict=True) if passes]


def _alias(template: str, column: _Column) -> str:
    r"""In it, \0 is the column's name, and \1 what the pattern's first group matched."""

    def group(found: re.Match[str]) -> str:
        if found[1] in "0\\":
            return column.name if found[1] == "0" else "\\"
        return str(value_of(f"regexp_extract({literal(column.name)}, {literal(column.pattern)}, {found[1]})"))

    return _GROUP.sub(group, template)
