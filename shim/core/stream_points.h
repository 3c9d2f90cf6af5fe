/*
 * Recording points behind streams that the present call has not named, and whose handles may be
 * dead by now. Under the books' lock, which may be dropped inside, except where noted.
 */
#pragma once

#include "core/streams.h"

/* Whether its stash can be marked at any later time, so that a free need record no event. */
bool stream_is_followed(const struct stream *stream);

/*
 * Adds to `points` one that lies behind the stream's work so far. If its handle may be dead, that
 * is one behind all of its context's, or failing that a wait. `lease` may be null; a `lasting`
 * stream is one whose user has promised that it lives. Gives
 * CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED for a capturing stream.
 */
CUresult stream_add_point(struct stream *stream, const struct lease *lease, bool lasting,
                          struct point **points);

/* The same for every context of the device, for a block whose stream is known only by a handle. */
CUresult streams_add_device_points(int device, struct point **points);

/* The pool's back end: see struct pool_backend. */
void stream_mark(struct stream *stream, struct pool *pool);

/* Whether any stream may have been destroyed since the record with that id was made. */
bool streams_may_have_ended_since(uint64_t id);

/* Call without the lock, before the driver destroys the stream. */
void streams_note_destroy(CUstream handle);
