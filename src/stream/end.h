/* Completion and abort. */
#ifndef SHMQ_STREAM_END_H
#define SHMQ_STREAM_END_H

#include "stream/stream.h"

/* Whether it was completed with an error or aborted, and the text that goes with that. */
bool stream_failure(const struct stream *s, char text[SHMQ_ERROR_MAX + 1]);

/* What a call gives at the end: SHMQ_ECLOSED or SHMQ_EFAILED. */
int stream_end_error(const struct stream *s);

int stream_complete(const struct stream *s, const char *error);

#endif
