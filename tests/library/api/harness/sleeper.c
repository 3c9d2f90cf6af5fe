#include "sleeper.h"

#include <string.h>

#include "support/behind.h"
#include "support/holes.h"

struct marked belongings[BELONGINGS];

static CUdeviceptr crowd;

void belongings_make(void)
{
    belongings[TINY] = marked_block(1000);
    belongings[MIDDLING] = marked_block(2 * MIB - 100);
    belongings[ODD] = marked_block(9 * MIB + 1);
    belongings[WHOLE_REGIONS] = marked_block(32 * MIB);
    belongings[OF_THE_API] = mark_block(alloc_on(gpu.second, 6 * MIB), 6 * MIB, gpu.second);
    belongings[MAPPED] = mark_block(mapped_block(4 * MIB), 4 * MIB, gpu.second);
    OK(cuStreamSynchronize(gpu.second));
}

void check_mapped_answers(const struct marked *range)
{
    CUdeviceptr base;
    size_t size;
    for (int attribute = 1; attribute <= LAST_ATTRIBUTE; attribute++) {
        uint64_t value = 0;
        if (attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS)
            continue;
        check_case("attribute %d of mapped memory", attribute);
        EQUAL(cuPointerGetAttribute(&value, (CUpointer_attribute)attribute,
                                    range->address + range->size - 1),
              range->answers[attribute].result);
        EQUAL(value, range->answers[attribute].value);
    }
    OK(cuMemGetAddressRange(&base, &size, range->address + 1));
    EQUAL(base, range->address);
    EQUAL(size, range->size);
}

void belongings_check(void)
{
    for (int i = 0; i < BELONGINGS; i++) {
        if (!belongings[i].address)
            continue;
        (i == MAPPED ? check_mapped_answers : check_answers)(&belongings[i]);
        check_bytes(&belongings[i], gpu.second);
    }
}

void unmap_and_free(struct marked *range)
{
    OK(cuMemUnmap(range->address, range->size));
    OK(cuMemAddressFree(range->address, range->size));
    range->address = 0;
}

void belongings_free(void)
{
    if (belongings[MAPPED].address)
        unmap_and_free(&belongings[MAPPED]);
    for (int i = 0; i < BELONGINGS; i++) {
        OK(cuMemFree(belongings[i].address));
        belongings[i].address = 0;
    }
}

cupool_sleep_report fall_asleep(void)
{
    cupool_sleep_report report = {0};
    cupool_status status = cupool.sleep(&report, sizeof report);
    if (report.obstacle)
        check_case("%s", report.obstacle);
    OK(status);
    return report;
}

bool is_asleep(void)
{
    cupool_statistics now = statistics();
    return now.sleeps > now.wakes;
}

void check_stays_awake(const char *because)
{
    cupool_sleep_report report;
    EQUAL(cupool.sleep(&report, sizeof report), CUPOOL_ERROR_STAYS_AWAKE);
    check_case("%s", report.obstacle);
    CHECK(strstr(report.obstacle, because));
    CHECK(!is_asleep());
}

/* A real driver cannot hand out its last few pages, which it calls free all the same. */
void crowd_in(size_t room)
{
    size_t size = (really_free_bytes() - room) / DEVICE_PAGE * DEVICE_PAGE;
    while (BEHIND(cuMemAlloc)(&crowd, size) == CUDA_ERROR_OUT_OF_MEMORY && size > DEVICE_PAGE)
        size -= DEVICE_PAGE;
    CHECK(crowd);
}

void crowd_out(void)
{
    OK(BEHIND(cuMemFree)(crowd));
    crowd = 0;
}
