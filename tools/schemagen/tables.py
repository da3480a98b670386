#!/usr/bin/env python3
"""Turn the table of API facts into the constant C tables behind src/schema/schema.h.

Usage: tables.py FACTS OUTPUT.c

The facts have four sorts of line:

    kind API-VERSION KIND FULL-TYPE-NAME
    package NAME                          the prefix of the types that follow
    type NAME TYPE [FACT]...              TYPE may also be `struct` or `union`
     NAME NUMBER TYPE [FACT]...           a field of that type; `-` is one whose own fields are inlined

A TYPE is a leaf such as `int32`, a type's name, `*T` (optional), `[]T`, `{}T` (a map), or `<>T` (a list
that protobuf wraps in a message). NUMBER is the protobuf field number, or 0. A FACT is `always` (not left
out when empty), `omitzero`, `required`, or one of list=, keys=, map=, patch=, mergekey=, default=, and
enum= (in which + stands for a space).
"""

import json
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

LEAVES = {
    "any": "ANY",
    "bool": "BOOL",
    "bytes": "BYTES",
    "double": "DOUBLE",
    "duration": "DURATION",
    "int32": "INT32",
    "int64": "INT64",
    "intorstring": "INT_OR_STRING",
    "microtime": "MICRO_TIME",
    "quantity": "QUANTITY",
    "raw": "RAW",
    "string": "STRING",
    "struct": "STRUCT",
    "time": "TIME",
    "union": "UNION",
}
# Go never takes a value of these types for empty, whatever its field's tag says.
GO_STRUCTS = {"DURATION", "INT_OR_STRING", "MICRO_TIME", "QUANTITY", "RAW", "STRUCT", "TIME", "UNION"}
ZERO_JSON = {"BOOL": "false", "INT32": "0", "INT64": "0", "STRING": '""'}
PATCH_FLAGS = {"merge": "PATCH_MERGES", "replace": "PATCH_REPLACES", "retainKeys": "PATCH_RETAINS_KEYS"}


@dataclass
class Line:
    """A type or a field, as the facts give it."""

    package: str
    name: str
    type: str
    facts: dict[str, str]
    number: int = 0
    fields: list["Line"] = field(default_factory=list)


@dataclass(frozen=True)
class Schema:
    """One row of the C table. Equal ones are shared."""

    type: str
    name: str = ""
    flags: frozenset[str] = frozenset()
    items: "Schema | None" = None
    keys: str = ""
    merge_key: str = ""
    default: str = ""
    enum: str = ""


def parse_facts(words: list[str]) -> dict[str, str]:
    return {key: value for key, _, value in (word.partition("=") for word in words)}


def strings(commas: str) -> str:
    return f"STRINGS({', '.join(json.dumps(word) for word in commas.split(','))})"


class Tables:
    def __init__(self, text: str) -> None:
        self.kinds: list[tuple[str, str, str]] = []
        self.types: dict[str, Line] = {}
        self.schemas: dict[Schema, int] = {}
        self.rows: list[str] = []
        self.fields: list[str] = []
        self.wire: list[int] = []
        self.layouts: dict[str, str] = {}
        self.read(text)

    def read(self, text: str) -> None:
        package = name = ""
        for line in text.splitlines():
            first, *rest = line.split()
            if line.startswith(" "):
                member = Line(package, first, rest[1], parse_facts(rest[2:]), int(rest[0]))
                self.types[name].fields.append(member)
            elif first == "kind":
                self.kinds.append((rest[1], rest[0], rest[2]))
            elif first == "package":
                package = rest[0]
            elif first == "type":
                name = f"{package}.{rest[0]}"
                self.types[name] = Line(package, name, rest[1], parse_facts(rest[2:]))

    def resolve(self, package: str, spelling: str) -> Schema:
        spelling = spelling.removeprefix("*")
        if spelling in LEAVES:
            return Schema(LEAVES[spelling])
        if spelling[:2] == "{}":
            return Schema("MAP", items=self.resolve(package, spelling[2:]))
        if spelling[:2] in ("[]", "<>"):
            flags = {"ATOMIC", "BOXED"} if spelling[:2] == "<>" else {"ATOMIC"}
            return Schema("LIST", flags=frozenset(flags), items=self.resolve(package, spelling[2:]))
        line = self.types[spelling if "." in spelling else f"{package}.{spelling}"]
        return replace(self.describe(line), name=line.name)

    def describe(self, line: Line) -> Schema:
        """The schema of a line's type, with what the line itself adds."""
        schema, facts = self.resolve(line.package, line.type), line.facts
        flags = set(schema.flags) | {PATCH_FLAGS[word] for word in facts.get("patch", "").split(",") if word}
        keys = facts.get("keys", "")
        if schema.type == "LIST":
            if facts.get("list", "set" if "PATCH_MERGES" in flags else "atomic") != "atomic":
                flags.discard("ATOMIC")
                keys = keys or facts.get("mergekey", "")
        elif "map" in facts:
            flags = flags | {"ATOMIC"} if facts["map"] == "atomic" else flags - {"ATOMIC"}
        zero = ZERO_JSON.get(schema.type, "") if "always" in facts and line.type[0] != "*" else ""
        return replace(
            schema,
            flags=frozenset(flags),
            keys=",".join(sorted(keys.split(","))),
            merge_key=facts.get("mergekey", ""),
            default=facts.get("default", zero),
            enum=facts.get("enum", schema.enum).replace("+", " "),
        )

    def visible(self, line: Line) -> list[Line]:
        """A struct's fields as JSON has them. Those of an inlined struct have no number here."""
        found = []
        for member in line.fields:
            if member.name == "-":
                found += [replace(inner, number=0) for inner in self.visible(self.types[self.describe(member).name])]
            else:
                found.append(member)
        return found

    def field_row(self, line: Line) -> str:
        schema, pointer = self.describe(line), line.type[0] == "*"
        never_empty = not pointer and schema.type in GO_STRUCTS and "omitzero" not in line.facts
        flags = {
            "FIELD_ALWAYS": "always" in line.facts or never_empty,
            "FIELD_POINTER": pointer,
            "FIELD_REQUIRED": "required" in line.facts,
            "FIELD_KEEPS_EMPTY": line.name == "managedFields",
            "FIELD_INLINE": line.name == "-",
        }
        bits = " | ".join(flag for flag, wanted in flags.items() if wanted) or "0"
        return f'{{ "{line.name}", {self.reference(schema)}, {len(line.name)}, {line.number}, {bits} }}'

    def layout(self, name: str) -> str:
        """The initialisers that point a struct at its fields."""
        if name not in self.layouts:
            named = sorted(self.visible(self.types[name]), key=lambda line: line.name)
            lines = named + [line for line in self.types[name].fields if line.name == "-" and line.number]
            order = sorted((i for i, line in enumerate(lines) if line.number), key=lambda i: lines[i].number)
            start = len(self.fields)
            self.layouts[name] = (
                f".fields = fields + {start}, .field_count = {len(named)}, "
                f".wire = wire + {len(self.wire)}, .wire_count = {len(order)}"
            )
            self.wire += order
            self.fields += [""] * len(lines)  # claim the run before recursion adds to the table
            for i, line in enumerate(lines):
                self.fields[start + i] = self.field_row(line)
        return self.layouts[name]

    def reference(self, schema: Schema) -> str:
        if schema not in self.schemas:
            self.schemas[schema] = len(self.rows)
            self.rows.append("")
            self.rows[self.schemas[schema]] = self.schema_row(schema)
        return f"schemas + {self.schemas[schema]}"

    def schema_row(self, schema: Schema) -> str:
        parts = [f".type = SCHEMA_{schema.type}"]
        if schema.flags:
            parts.append(".flags = " + " | ".join(f"SCHEMA_{flag}" for flag in sorted(schema.flags)))
        if schema.type in ("STRUCT", "UNION"):
            parts.append(self.layout(schema.name))
        if schema.items:
            parts.append(f".items = {self.reference(schema.items)}")
        if schema.keys:
            parts.append(f".keys = {strings(schema.keys)}")
        texts = {
            "name": schema.name,
            "merge_key": schema.merge_key,
            "default_json": schema.default,
            "choices": schema.enum,
        }
        parts += [f".{member} = {json.dumps(text)}" for member, text in texts.items() if text]
        return f"{{ {', '.join(parts)} }}"

    def source(self) -> str:
        kinds = [
            f'{{ "{kind}", "{version}", {self.reference(self.resolve("", name))} }}'
            for kind, version, name in sorted(self.kinds)
        ]
        arrays = {
            "static const uint8_t wire": [str(index) for index in self.wire],
            "static const SchemaField fields": self.fields,
            "static const Schema schemas": self.rows,
            "const SchemaKind schema_kinds": kinds,
        }
        widest = max(len(self.visible(line)) for line in self.types.values())
        return "\n".join(
            [
                '#include "schema/tables.h"',
                f'_Static_assert({widest} <= SCHEMA_MAX_FIELDS, "a struct has too many fields");',
                f"static const Schema schemas[{len(self.rows)}];",
                *(f"{name}[] = {{\n" + ",\n".join(rows) + "\n};" for name, rows in arrays.items()),
                f"const size_t schema_kind_count = {len(kinds)};\n",
            ]
        )


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(Tables(Path(sys.argv[1]).read_text()).source())
