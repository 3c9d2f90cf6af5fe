"""Prints the failures, the reasons for skips and the totals from Meson's test log."""

from __future__ import annotations

import json
import re
import sys
from collections import Counter
from pathlib import Path


def main(log: Path) -> int:
    passed = failed = 0
    skips: Counter[str] = Counter()
    for line in log.read_text().splitlines() if log.exists() else []:
        test = json.loads(line)
        output = test.get("stdout", "") + test.get("stderr", "")
        reason = re.search("^skip: (.*)", output, re.MULTILINE)
        if test["result"] == "OK":
            passed += 1
        elif test["result"] == "SKIP" and reason:
            skips[reason[1]] += 1
        else:
            failed += 1
            print(f"{test['result']}: {test['name']}\n{output}")
    for text, count in skips.most_common():
        print(f"skipped {count}: {text}")
    print(f"{passed} passed, {failed} failed, {sum(skips.values())} skipped")
    return 1 if failed or not (passed or skips) else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
