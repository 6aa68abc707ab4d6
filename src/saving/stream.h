/* Saving and restoring a stream, without the context on an error. */
#ifndef SHMQ_SAVING_STREAM_H
#define SHMQ_SAVING_STREAM_H

#include "saving/common.h"

/* Once it is found, open the archive on its fd and write the whole file. */
int stream_save(const char *name, struct save *save);

/* Read all that follows the file's origin. */
int stream_restore(const char *name, struct restore *restore);

#endif
