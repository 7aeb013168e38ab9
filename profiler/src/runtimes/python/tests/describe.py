"""Prints what this interpreter's compiler makes of its own library, as a line of JSON per file.

The arguments are further files. Only a few packages are compiled, unless PROFILER_TEST_ALL is set.
"""

from __future__ import annotations

import dis
import importlib.util
import json
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import CodeType


def lines(code: CodeType) -> list[int]:
    """The line of each code unit, or 0."""
    if hasattr(code, "co_lines"):
        return [line or 0 for start, end, line in code.co_lines() for _ in range(start, end, 2)]
    starts = dict(dis.findlinestarts(code))
    found = [code.co_firstlineno]
    for offset in range(0, len(code.co_code), 2):
        found.append(starts.get(offset, found[-1]))
    return found[1:]


def children(code: CodeType) -> Iterator[tuple[CodeType, str]]:
    """Each code object that `code` defines, and its qualified name."""
    if hasattr(code, "co_qualname"):
        yield from ((it, it.co_qualname) for it in code.co_consts if isinstance(it, CodeType))
        return
    # A function's name is loaded right after its code. A class's is the first constant of its body.
    loaded = [it.argval for it in dis.get_instructions(code) if it.opname == "LOAD_CONST"]
    for index, child in enumerate(loaded):
        if isinstance(child, CodeType):
            is_class = child.co_names[:3] == ("__name__", "__module__", "__qualname__")
            is_class = is_class and not child.co_flags & 1
            yield child, child.co_consts[0] if is_class else loaded[index + 1]


def describe(code: CodeType, qualified_name: str) -> Iterator[dict[str, object]]:
    yield {
        "name": code.co_name,
        "qualified_name": qualified_name,
        "first_line": code.co_firstlineno,
        "table": list(code.co_linetable if hasattr(code, "co_lines") else code.co_lnotab),
        "lines": lines(code),
    }
    for child, name in children(code):
        yield from describe(child, name)


def main() -> None:
    warnings.simplefilter("ignore")
    library = Path(os.__file__).parent
    pattern = "**/*.py" if "PROFILER_TEST_ALL" in os.environ else "[ilu]*/*.py"
    for path in [*map(Path, sys.argv[1:]), *sorted(library.glob(pattern))]:
        try:
            source = importlib.util.decode_source(path.read_bytes())
            codes = list(describe(compile(source, path, "exec", dont_inherit=True), "<module>"))
        except (SyntaxError, ValueError):
            # The library's tests hold files that are broken on purpose.
            if library not in path.parents:
                raise
            continue
        file = {"path": str(path), "minor": sys.version_info[1], "source": source, "codes": codes}
        print(json.dumps(file))


main()
