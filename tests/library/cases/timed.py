"""The part of the manifest about CUPOOL_TIMES."""

from __future__ import annotations

from cases.case import AUTO, BARE, Case

COUNTS = {
    **dict.fromkeys(("device_free", "pinned_alloc", "pinned_free", "register", "unregister"), 1),
    **dict.fromkeys(("device_alloc", "managed_alloc", "managed_free", "mapped_free"), 2),
    **dict.fromkeys(("array_alloc", "array_free", "pageable_upload", "other_copy"), 3),
    **dict.fromkeys(("async_alloc", "async_free", "mapped_alloc"), 4),
    "pageable_download": 1,
}


def timed(name: str, *expect: str) -> Case:
    return Case(
        name,
        ways=BARE + AUTO,
        env={"CUPOOL_TIMES": "1"},
        expect=" ".join(f"time.calls.{each}" for each in expect),
    )


TIMED = [
    timed(
        "each_kind_of_memory_call_is_timed",
        *(f"{kind}.count=={count} time.calls.{kind}.ns>=1" for kind, count in COUNTS.items()),
        "pageable_upload.bytes==1230",
        "pageable_download.bytes==4000",
        "sync.count>=1",
        "setup.count==1",
    ),
]
