/* The simulator's controls. The references are weak, so that the program starts on a real driver.
 */
#pragma once

#include "../../sim/controls.h"

#pragma weak cusim_calls
#pragma weak cusim_fail
#pragma weak cusim_interrupt
