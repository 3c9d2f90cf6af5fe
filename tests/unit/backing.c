#include "unit.h"

#include "pool/backing.h"

#include <cuda.h>

/* The numbers are written out because traces store them: see docs/trace-format.md. */

TEST(ids_0_to_7_are_host_alloc_with_those_flags)
{
    for (unsigned flags = 0; flags < 8; flags++) {
        assert_int_equal(backing_for_host_alloc(flags), flags);
        assert_int_equal(backings[flags].upstream, UPSTREAM_MEM_HOST_ALLOC);
        assert_int_equal(backings[flags].upstream_flags, flags);
    }
}

TEST(id_8_is_alloc_host_and_id_9_is_device_memory)
{
    assert_int_equal(BACKING_ALLOC_HOST, 8);
    assert_int_equal(backings[8].upstream, UPSTREAM_MEM_ALLOC_HOST);
    assert_int_equal(BACKING_DEVICE, 9);
    assert_int_equal(backings[9].upstream, UPSTREAM_MEM_ALLOC);
}

TEST(host_alloc_is_pooled_with_the_known_flags_and_no_others)
{
    unsigned known =
        CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
    assert_int_equal(backing_for_host_alloc(known), 7);
    for (unsigned bit = 3; bit < 32; bit++)
        assert_int_equal(backing_for_host_alloc(1U << bit), -1);
}

TEST(ids_10_to_13_are_managed_memory_with_its_flags_arrays_and_mapped_ranges)
{
    assert_int_equal(backings[10].upstream_flags, CU_MEM_ATTACH_GLOBAL);
    assert_int_equal(backings[11].upstream_flags, CU_MEM_ATTACH_HOST);
    assert_true(backings[10].kind == KIND_MANAGED && backings[11].kind == KIND_MANAGED);
    assert_true(backings[12].kind == KIND_ARRAY && backings[13].kind == KIND_MAPPED);
}

TEST(only_device_memory_can_be_exported_or_compacted)
{
    for (int id = 0; id < BACKINGS; id++) {
        assert_int_equal(backing_id_of(&backings[id]), id);
        assert_int_equal(backings[id].on_device, id >= BACKING_DEVICE);
        assert_int_equal(backings[id].has_ipc, id == BACKING_DEVICE);
        assert_int_equal(backings[id].can_be_compacted, id == BACKING_DEVICE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_0_to_7_are_host_alloc_with_those_flags),
        cmocka_unit_test(id_8_is_alloc_host_and_id_9_is_device_memory),
        cmocka_unit_test(host_alloc_is_pooled_with_the_known_flags_and_no_others),
        cmocka_unit_test(ids_10_to_13_are_managed_memory_with_its_flags_arrays_and_mapped_ranges),
        cmocka_unit_test(only_device_memory_can_be_exported_or_compacted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
