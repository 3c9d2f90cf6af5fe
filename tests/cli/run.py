"""Runs the command's tests on the simulator; see discovery.py."""

import sys

import accidents
import comparing
import discovery
import formats
import guarding
import jobs
import regressions
import running
import watching

if __name__ == "__main__":
    sys.exit(
        discovery.main(
            accidents, comparing, formats, guarding, jobs, regressions, running, watching
        )
    )
