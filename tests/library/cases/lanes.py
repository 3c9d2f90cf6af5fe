"""The part of the manifest about fences that withhold their wait."""

from __future__ import annotations

from cases.case import relies_on_wait
from cases.guards import staged

# Nothing runs on the simulator until it is waited for.
LATE = {"SIMCUDA_LAG_MS": "60000"}

LANES = [
    *(
        relies_on_wait(name, "fences>=3 waits==0", sim_env=LATE)
        for name in (
            "kernel_on_another_stream_follows_frees_on_one",
            "copy_on_another_stream_follows_frees_on_one",
            "kernel_on_another_threads_own_stream_follows_frees_on_one",
            "kernel_on_a_stream_that_replaces_the_one_follows_its_frees",
            "async_free_on_another_stream_follows_frees_on_one",
        )
    ),
    relies_on_wait(
        "other_stream_does_not_wait_for_a_kernel_that_came_after_the_frees", "fences==3"
    ),
    relies_on_wait(
        "slab_outlasts_its_kernel_after_frees_on_one_stream",
        "allocs==5",
        env={"CUPOOL_DECAY": "10ms"},
    ),
    staged("only_a_launch_that_may_overlap_makes_the_withheld_wait", "fences==3"),
    staged("host_waits_if_the_withheld_wait_cannot_be_made", "fences==3", sim_env=LATE),
    staged("write_that_came_during_a_fence_is_ordered_by_the_next", "fences==2", sim_env=LATE),
    staged("fence_makes_its_wait_if_another_stream_gets_work_meanwhile", "fences==2", sim_env=LATE),
]
