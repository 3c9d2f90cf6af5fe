/* The time in each kind of call, and the advice, for people and for scripts. */
#pragma once

#include "spending/spending.h"

/* JSON's null if the time is not known. For people, only the kinds that occurred, with titles. */
json_t *spending_as_json(const struct spending *spending, bool for_people);

/* A row for each kind that occurred, the longest first. The time must be known. */
void spending_print(FILE *to, int indent, const struct spending *spending);
