#include "copy/pace.h"

#include "base/clock.h"
#include "base/sizes.h"

enum { POOR_BEFORE_A_REST = 3, REST_IN_COPIES = 32 };

#define LONGEST_REST (10 * SECOND)

unsigned pace_least_threads(bool is_upload, bool is_guarded)
{
    if (is_upload)
        return is_guarded ? 3 : 2;
    return is_guarded ? 6 : 4;
}

bool pace_repays_set_up(struct pace *pace, uint64_t size, uint64_t now, uint64_t gap)
{
    if (now - pace->last_copy > gap)
        pace->bytes = 0;
    pace->last_copy = now;
    pace->bytes += size;
    return pace->bytes >= PACE_REPAYING_BYTES;
}

void pace_on_staged(struct pace *pace, bool was_poor, uint64_t began, uint64_t ended)
{
    pace->poor_in_a_row = was_poor ? pace->poor_in_a_row + 1 : 0;
    if (pace->poor_in_a_row >= POOR_BEFORE_A_REST)
        pace->rests_until = ended + smaller(REST_IN_COPIES * (ended - began), LONGEST_REST);
}

bool pace_is_resting(const struct pace *pace, uint64_t now)
{
    return now < pace->rests_until;
}
