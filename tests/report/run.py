"""Runs the tests of cupool report; see ../cli/discovery.py."""

import sys
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[1] / folder) for folder in ("cli", "trace")]

import discovery
import exports
import figures
import large
import page
import paths

if __name__ == "__main__":
    sys.exit(discovery.main(exports, figures, large, page, paths))
