"""The .NET Remoting Binary Format (MS-NRBF), read as data only: no type is loaded and no code is run."""

import struct
from dataclasses import dataclass
from math import prod
from typing import Any

from volmotion.errors import InputError
from volmotion.io.stored import CUT_SHORT

MAGIC = b"\x00\x01\x00\x00\x00\xff\xff\xff\xff"
# Section 2.1.2.3, by their codes for `struct`. Decimals and strings are text.
PRIMITIVES = dict(zip((1, 2, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16), "?BdhiqbfqQHIQ", strict=True))
TEXTS = (5, 18)
# Section 2.1.2.1.
CLASS_WITH_ID, SYSTEM_CLASS, CLASS, STRING, ARRAY, TYPED_PRIMITIVE, REFERENCE, NULL, END = 1, *range(4, 12)
LIBRARY, NULLS_256, NULLS, PRIMITIVE_ARRAY, OBJECT_ARRAY, STRING_ARRAY = range(12, 18)
HEADER_BYTES, MAX_DEPTH, MAX_RECORDS = 17, 50, 200_000
DAMAGED = "It is not a sound .NET binary stream. Copy or export it again."


@dataclass(frozen=True)
class Block:
    """Where an array of numbers lies in the stream."""

    start: int
    n_bytes: int


@dataclass(frozen=True)
class _Reference:
    id: int


class Stream:
    """An object is a dict of its members, and an array of objects a list of those that are not null."""

    def __init__(self, data: Any) -> None:
        self._data, self._position, self._n_records = data, HEADER_BYTES, 0
        self._objects: dict[int, Any] = {}
        self._classes: dict[int, list[tuple[str, int | None]]] = {}
        try:
            while self._peek() != END:
                self._record(0)
            self.root = self._objects[struct.unpack_from("<i", data, 1)[0]]
        except (struct.error, IndexError):
            raise InputError(CUT_SHORT) from None
        except KeyError:
            raise InputError(DAMAGED) from None

    def find(self, *names: str) -> Any:
        """The root's member, that one's member, and so on."""
        value = self.root
        for name in names:
            if not isinstance(value, dict) or name not in value:
                raise InputError(f"It has no {'.'.join(names)}, so it is not a cine frame. Leave it out.")
            value = value[name]
            value = self._objects.get(value.id) if isinstance(value, _Reference) else value
        return value

    def _peek(self) -> int:
        return int(self._data[self._position])

    def _number(self, code: str = "i") -> Any:
        (value,) = struct.unpack_from(f"<{code}", self._data, self._position)
        self._position += struct.calcsize(f"<{code}")
        return value

    def _take(self, n_bytes: int) -> Block:
        if not 0 <= n_bytes <= len(self._data) - self._position:
            raise InputError(CUT_SHORT)
        self._position += n_bytes
        return Block(self._position - n_bytes, n_bytes)

    def _text(self) -> str:
        length = 0
        for shift in range(0, 35, 7):
            length |= ((byte := self._number("B")) & 0x7F) << shift
            if byte < 0x80:
                break
        return bytes(self._data[self._take(length).start : self._position]).decode(errors="replace")

    def _primitive(self, kind: int) -> Any:
        return self._text() if kind in TEXTS else self._number(PRIMITIVES[kind])

    def _record(self, depth: int) -> Any:
        self._n_records += 1
        if depth > MAX_DEPTH or self._n_records > MAX_RECORDS:
            raise InputError(DAMAGED)
        while (kind := self._number("B")) == LIBRARY:
            self._number(), self._text()
        if kind == NULL:
            return None
        if kind == TYPED_PRIMITIVE:
            return self._primitive(self._number("B"))
        identity = self._number()
        if kind == REFERENCE:
            return _Reference(identity)
        self._objects[identity] = value = self._object(kind, identity, depth + 1)
        return value

    def _object(self, kind: int, identity: int, depth: int) -> Any:
        if kind == STRING:
            return self._text()
        if kind in (CLASS_WITH_ID, SYSTEM_CLASS, CLASS):
            members = self._classes[self._number()] if kind == CLASS_WITH_ID else self._class(identity, kind)
            return {name: self._primitive(code) if code else self._record(depth) for name, code in members}
        if kind == ARRAY:
            layout, rank = self._number("B"), self._number()
            if not 0 < rank <= 32:
                raise InputError(DAMAGED)
            length = prod(self._number() for _ in range(rank))
            # Layouts from 3 on also give each axis a lower bound.
            self._take(4 * rank * (layout >= 3))
            return self._array(length, self._type(self._number("B")), depth)
        if kind in (PRIMITIVE_ARRAY, OBJECT_ARRAY, STRING_ARRAY):
            return self._array(self._number(), self._number("B") if kind == PRIMITIVE_ARRAY else None, depth)
        raise InputError(DAMAGED)

    def _class(self, identity: int, kind: int) -> list[tuple[str, int | None]]:
        self._text()
        names = [self._text() for _ in range(min(self._number(), MAX_RECORDS))]
        codes = [self._type(binary_type) for binary_type in [self._number("B") for _ in names]]
        self._take(4 * (kind == CLASS))
        # The compiler names a property's field <Name>k__BackingField.
        names = [name.removeprefix("<").removesuffix(">k__BackingField") for name in names]
        self._classes[identity] = list(zip(names, codes, strict=True))
        return self._classes[identity]

    def _type(self, binary_type: int) -> int | None:
        """Section 2.3.1.2: the primitive type of a value that is stored bare."""
        if binary_type == 0:
            return int(self._number("B"))
        if binary_type in (3, 4):
            self._text()
        self._take({4: 4, 7: 1}.get(binary_type, 0))
        return None

    def _array(self, length: int, primitive: int | None, depth: int) -> Any:
        if primitive:
            return self._take(length * struct.calcsize(f"<{PRIMITIVES[primitive]}"))
        items = []
        while length > 0:
            if self._peek() in (NULLS_256, NULLS):
                length -= max(self._number("B" if self._number("B") == NULLS_256 else "i"), 1)
            else:
                items.append(self._record(depth))
                length -= 1
        return items
