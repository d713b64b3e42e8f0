"""DuckDB's dialect, with sqlglot's translations turned off: what is parsed is printed as it was."""

from typing import Any, ClassVar

from sqlglot import ErrorLevel, TokenType, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import SqlglotError

from ringmr.errors import BadInput

_Parser: Any = DuckDB.parser_class
_Generator: Any = DuckDB.generator_class


def refusal(construct: str, advice: str = "") -> BadInput:
    return BadInput(f"{construct} cannot be distributed" + f"; {advice}" * bool(advice))


class Verbatim(DuckDB):
    INDEX_OFFSET = 0
    NORMALIZE_FUNCTIONS = False

    def to_json_path(self, path: Any) -> Any:
        return path

    class Parser(_Parser):  # type: ignore[misc]
        FUNCTIONS: ClassVar[dict[str, Any]] = {}
        FUNCTION_PARSERS: ClassVar = {name: _Parser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST")}

        def _parse_unnest(self, *args: Any, **options: Any) -> None:
            """It is a table function like the others."""

        def _parse_primary(self) -> Any:
            if self._match_pair(TokenType.DOT, TokenType.NUMBER):  # 0.5 has another type than .5 has.
                return exp.Literal(this=f".{self._prev.text}", is_string=False)
            return super()._parse_primary()

        def _parse_lambda(self, alias: bool = False) -> Any:
            if self._next and self._next.text == "lambda" and self._match(TokenType.L_PAREN):
                function = super()._parse_lambda(alias)
                self._match_r_paren()
                return function
            return super()._parse_lambda(alias)

    class Generator(_Generator):  # type: ignore[misc]
        MULTI_ARG_DISTINCT = True

        def ignorenulls_sql(self, expression: exp.IgnoreNulls) -> str:
            return f"{self.sql(expression, 'this')} IGNORE NULLS"

        def respectnulls_sql(self, expression: exp.RespectNulls) -> str:
            return str(self.sql(expression, "this"))


DIALECT = Verbatim()
_GENERATOR = DIALECT.generator(unsupported_level=ErrorLevel.IMMEDIATE, comments=False)


def tree_of(sql: str) -> Any:
    try:
        return DIALECT.parse(sql)[0]
    except SqlglotError as error:
        near = next((each["highlight"] for each in getattr(error, "errors", [])), "")
        raise refusal(f"the syntax at {near!r:.60}") from None


def text_of(tree: Any) -> str:
    try:
        return _GENERATOR.generate(tree)
    except SqlglotError as error:
        raise refusal(f"an expression ({error})") from None
