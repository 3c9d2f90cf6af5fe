/* The level of a whole job, exact at every event of every process. */
#pragma once

#include "report/job.h"

/* Reads all the traces once more, side by side, and fills the job's series and peaks. */
void sum_levels(struct job *job);
