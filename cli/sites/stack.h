/* Call stacks as people read them. A stack is a list of the frames that symbols.h describes. */
#pragma once

#include "base/tree.h"

/*
 * Every frame of one of a report's sites; none if there is no such site. Frames get no names from
 * a file that is not the build in the report's "build_ids".
 */
json_t *stack_of_site(const json_t *report, uint64_t site);

/* A text for each module of the report's sites that is missing or has been rebuilt. */
json_t *stack_warnings(const json_t *report);

/* Whether the frame is in CUDA's or the language's own code, and not in the program's. */
bool stack_is_plumbing(const json_t *frame);

/* The innermost frames that are the program's own, or what there is if none are. */
json_t *stack_fold(const json_t *stack);

/* Whether a library such as cuBLAS allocated it for its own use. */
bool stack_is_of_cuda_library(const json_t *stack);

/* "load(int) at src/model.cu:41", or "load(int) in model+0x1a2b" without debug information. */
const char *stack_frame_text(const json_t *frame);

/* Names a folded stack by its two innermost functions, so that it outlasts a moved line. */
const char *stack_label(const json_t *folded);
