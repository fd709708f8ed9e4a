"""The little that is needed to read and write LLVM's IR as text, which is all that a bare clang offers."""

import re

NAME = r'(?:"[^"]*"|[-\w.$]+)'
_TOKEN = re.compile(r'"[^"]*"|[][(){}<>, ]')
_ATTRIBUTE = re.compile(
    r"(?<![-\w.$%@])(?:(?:range|captures|dereferenceable\w*|nofpclass|initializes)\((?:[^()]|\([^()]*\))*\)|"
    r"align \d+|noundef|nonnull|noalias|immarg|signext|zeroext|inreg|returned|readonly|readnone|writeonly|"
    r"writable|dead_on_\w+|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc|fastcc) "
)
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "ptr": 64}


def split(text: str, separator: str = ",") -> list[str]:
    """Splits outside brackets and quotes, up to the first bracket that closes without having opened."""
    parts, start, depth, end = [], 0, 0, len(text)
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "([{<") - (token[0] in ")]}>")
        if depth < 0:
            end = token.start()
            break
        if depth == 0 and token[0] == separator:
            parts.append(text[start : token.start()])
            start = token.end()
    return [part.strip() for part in (*parts, text[start:end]) if part.strip()]


def without_attributes(text: str) -> str:
    return _ATTRIBUTE.sub("", text)


def leading_type(text: str) -> str:
    return split(without_attributes(text), " ")[0].removesuffix(",")


def size_of(type_: str) -> str:
    """The bytes that a load of this type reads, as a constant."""
    if plain := re.fullmatch(r"(?:<(\d+) x )?(?:i(\d+)|(half|bfloat|float|double|ptr))>?", type_):
        return str(-(-int(plain[1] or 1) * int(plain[2] or _FLOAT_BITS[plain[3]]) // 8))
    return f"ptrtoint (ptr getelementptr ({type_}, ptr null, i32 1) to i64)"


class Constants:
    """Definitions to append to a module."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def add(self, typed_value: str) -> str:
        return self._names.setdefault(typed_value, f"@gfx950.{len(self._names)}")

    def string(self, text: str) -> str:
        raw = text.encode() + b"\0"
        return self.add(f'[{len(raw)} x i8] c"' + "".join(f"\\{byte:02X}" for byte in raw) + '"')

    def table(self, row_type: str, rows: list[str]) -> str:
        """It ends with a row of zeros."""
        items = ", ".join(f"{row_type} {row}" for row in (*rows, "zeroinitializer"))
        return self.add(f"[{len(rows) + 1} x {row_type}] [{items}]")

    def lines(self) -> list[str]:
        return [f"{name} = private constant {value}" for value, name in self._names.items()]
