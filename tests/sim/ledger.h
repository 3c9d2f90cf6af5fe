/*
 * How much of each device's memory is in use, by this process and by the others that name the same
 * SIMCUDA_MACHINE file. A process's share ends with the process, however it ends.
 */
#pragma once

#include "base.h"

CUresult ledger_charge(int device, size_t size);
void ledger_refund(int device, size_t size);
size_t ledger_free_bytes(int device);
