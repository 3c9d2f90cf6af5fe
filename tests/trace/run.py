"""Runs the tests of traces and replays on the simulator; see ../cli/discovery.py."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))

import damage
import discovery
import log_faults
import logs
import recording
import replaying

if __name__ == "__main__":
    sys.exit(discovery.main(damage, log_faults, logs, recording, replaying))
