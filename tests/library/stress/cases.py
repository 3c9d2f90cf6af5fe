"""The stress tests: a program of this folder, its environment, and what it must have exercised."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    command: str
    env: str = ""
    # Keys of CUPOOL_STATS that must not be zero.
    exercises: str = ""
    preloaded: bool = True
    old_driver: str = ""


CASES = {
    "churn_is_right_on_the_bare_driver": Case("churn 0 3", preloaded=False),
    "churn_finds_no_wrong_byte": Case(
        "churn 0 3", exercises="fences parks pool_hits waits.threads waits.host_memory"
    ),
}

FENCING = "pool_hits parks fences quiet_frees waits.host_memory"
# Name: threads and contexts, environment, and what it exercises.
MODELS = {
    "one_thread": ("1 one", "", FENCING),
    "one_context": ("6 one", "", FENCING),
    "many_contexts": ("6 many", "", "pool_hits parks waits.shared"),
    "waiting_frees": ("4 one", "CUPOOL_FREE=wait", "pool_hits parks waits.mode"),
    "deferred_frees": ("4 one", "CUPOOL_FREE=defer", "pool_hits parks"),
    "deferred_frees_and_a_small_cache": (
        "4 many",
        "CUPOOL_FREE=defer CUPOOL_MAX_CACHED=2M",
        "pool_hits parks waits.trim",
    ),
    "no_splitting": ("4 one", "CUPOOL_SPLIT=0", FENCING),
    "a_limit": ("4 one", "CUPOOL_LIMIT=16M", FENCING),
    "a_full_device": ("4 one", "SIMCUDA_MEMORY=100M CUPOOL_DECAY=off", FENCING),
    "a_small_cache": ("4 one", "CUPOOL_MAX_CACHED=4M CUPOOL_MAX_CACHED_PINNED=0", FENCING),
    "quick_decay": ("4 one", "CUPOOL_DECAY=1ms", FENCING),
    "quick_decay_in_many_contexts": ("4 many", "CUPOOL_DECAY=1ms", "pool_hits parks waits.shared"),
    "no_pool": ("4 many", "CUPOOL_POOL=off", "driver_frees"),
}
# The simulator runs queued work as late as it may, or with a seed in a random order.
ORDERS = {"": "", "_shuffled": "SIMCUDA_SEED={seed}"}

for name, (shape, env, exercises) in MODELS.items():
    for suffix, order in ORDERS.items():
        seed = len(CASES)
        CASES[f"model_holds_with_{name}{suffix}"] = Case(
            f"model {seed} 50000 {shape}",
            f"SIMCUDA_DEVICES=2 SIMCUDA_LAG_MS=2 {order.format(seed=seed)} {env}",
            exercises,
        )
CASES["model_holds_on_a_driver_that_cannot_fence"] = Case(
    "model 1 50000 4 one", "SIMCUDA_LAG_MS=2", "pool_hits parks waits.old_driver", old_driver="12.2"
)

ONE_FAILURE = "driver-error host-oom"
# Name: environment, and the faults of sweep/main.c. Files land in a folder of the test's own.
SWEEPS = {
    "plain_run": ("", f"{ONE_FAILURE} driver-oom driver-outage host-outage"),
    "audited_run": ("CUPOOL_GUARD=on CUPOOL_SITES=1 CUPOOL_REPORTS=reports", ONE_FAILURE),
    "observed_run": ("CUPOOL_TRACE=run.trace CUPOOL_PUBLISH=1", ONE_FAILURE),
    "deferring_run": ("CUPOOL_FREE=defer", ONE_FAILURE),
    "filling_run": ("CUPOOL_FILL=poison CUPOOL_SPLIT=0 CUPOOL_LOG=info", ONE_FAILURE),
}

for name, (env, faults) in SWEEPS.items():
    for fault in faults.split():
        CASES[f"{name}_survives_{fault.replace('-', '_')}_anywhere"] = Case(f"sweep {fault}", env)

# With no lag a transfer is seldom polled for, and each poll would be one more position.
COPYING = "CUPOOL_COPY_THREADS=6 SIMCUDA_LAG_MS=0"
CASES["staged_copies_survive_driver_error_anywhere"] = Case(
    "sweep driver-error staged_copies", COPYING
)
for fault in ONE_FAILURE.split():
    CASES[f"fast_pinning_survives_{fault.replace('-', '_')}_anywhere"] = Case(
        f"sweep {fault} large_pinned_memory", COPYING
    )

ANY_DRIVER_FAULT = "driver-error driver-oom driver-outage"
# Story: environment and faults. Only the compaction before it asks the host for memory in a sleep.
MOVES = {
    "going_to_sleep": ("CUPOOL_SLEEP=manual", ANY_DRIVER_FAULT),
    "going_to_sleep_with_holes": ("CUPOOL_SLEEP=manual", ONE_FAILURE),
    "waking_up": ("CUPOOL_SLEEP=manual", ANY_DRIVER_FAULT),
    "movable_block_comes_is_exported_and_goes": (
        "CUPOOL_SLEEP=manual",
        f"{ANY_DRIVER_FAULT} host-oom",
    ),
    "spilling_a_new_block_and_an_old_one": (
        "CUPOOL_SPILL=1G CUPOOL_LIMIT=16M",
        f"{ANY_DRIVER_FAULT} host-oom",
    ),
}
for story, (env, faults) in MOVES.items():
    for fault in faults.split():
        CASES[f"{story}_survives_{fault.replace('-', '_')}_anywhere"] = Case(
            f"sweep {fault} {story}", env
        )
