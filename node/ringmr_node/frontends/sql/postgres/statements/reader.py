"""Reading a statement's tokens from left to right."""

from ringmr_node.frontends.sql.postgres.errors import PostgresError
from ringmr_node.frontends.sql.postgres.statements.lexer import END, Token, closing, syntax_error


class Reader:
    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens
        self._at = 0

    @property
    def next(self) -> Token:
        return self._tokens[self._at] if self._at < len(self._tokens) else END

    @property
    def left(self) -> int:
        return len(self._tokens) - self._at

    def unexpected(self) -> PostgresError:
        where = f'at or near "{self.next.text:.80}"' if self.left else "at end of input"
        return syntax_error(f"syntax error {where}")

    def take(self) -> Token:
        if not self.left:
            raise self.unexpected()
        self._at += 1
        return self._tokens[self._at - 1]

    def accept(self, *phrases: str) -> str | None:
        """Takes the first of these that comes next."""
        for phrase in phrases:
            words = phrase.split()
            if [each.word for each in self._tokens[self._at : self._at + len(words)]] == words:
                self._at += len(words)
                return phrase
        return None

    def expect(self, *phrases: str) -> str:
        if found := self.accept(*phrases):
            return found
        raise self.unexpected()

    def name(self) -> str:
        if not self.next.name:
            raise self.unexpected()
        return self.take().value

    def integer(self) -> int:
        sign = self.accept("-", "+") or ""
        if self.next.kind != "number" or not self.next.text.isdecimal() or len(self.next.text) > 19:
            raise self.unexpected()
        return int(sign + self.take().text)

    def enclosed(self) -> list[Token]:
        """What is in the parentheses that come next."""
        start, self._at = self._at + 1, closing(self._tokens, self._at) + 1
        return self._tokens[start : self._at - 1]

    def rest(self) -> list[Token]:
        start, self._at = self._at, len(self._tokens)
        return self._tokens[start:]

    def end(self) -> None:
        if self.left:
            raise self.unexpected()
