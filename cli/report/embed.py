"""Joins the page's parts into C: embed.py OUTPUT PAGE STYLE SCRIPT... [--chart SCRIPT LICENCE]."""

from __future__ import annotations

import argparse
import base64
import hashlib
import html
import re
import sys
from pathlib import Path
from string import Template

DATA = "\0"


def script_text(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    if re.search("</script|<!--", text, re.IGNORECASE):
        sys.exit(f"{path} cannot go inside a script element")
    # The browser's tools would ask for the map, which the page does not carry.
    return re.sub(r"(?m)^//# sourceMappingURL=.*$", "", text)


def permission_for(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def whole_page(page: Path, style: Path, scripts: list[Path], chart: Path, licence: Path) -> str:
    library, own = script_text(chart), "\n".join(map(script_text, scripts))
    return Template(page.read_text(encoding="utf-8")).substitute(
        permitted=f"{permission_for(library)} {permission_for(own)}",
        style=style.read_text(encoding="utf-8"),
        licence=html.escape(licence.read_text(encoding="utf-8")),
        library=library,
        script=own,
        data=DATA,
    )


def c_array(name: str, text: str) -> str:
    data = text.encode() + b"\0"
    rows = (",".join(map(str, data[at : at + 32])) for at in range(0, len(data), 32))
    return f"const unsigned char {name}[] = {{\n" + ",\n".join(rows) + "};\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("output", "page", "style"):
        parser.add_argument(name, type=Path)
    parser.add_argument("scripts", type=Path, nargs="+")
    parser.add_argument("--chart", type=Path, nargs=2)
    given = parser.parse_args()
    page = whole_page(given.page, given.style, given.scripts, *given.chart) if given.chart else DATA
    before, after = page.split(DATA)
    given.output.write_text(c_array("page_before_data", before) + c_array("page_after_data", after))


if __name__ == "__main__":
    main()
