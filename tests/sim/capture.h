/* Stream capture, the calls that it forbids, and graphs, which are straight lines of jobs. */
#pragma once

#include "stream.h"

CUresult capture_add(struct capture *capture, const struct job *job);
void capture_abandon(struct stream *stream);

/* Each of these invalidates the captures that forbid the call, and then fails. */
CUresult capture_check_unsafe_call(void);
CUresult capture_check_whole_context(const struct context *context);
/* For a call that cannot be captured, or that reaches a capture through the legacy stream. */
CUresult capture_check_stream(const struct stream *stream);
