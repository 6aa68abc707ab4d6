/* Reading and writing records on the tools' descriptors, framed as the options say. */
#ifndef TOOLS_RECORDS_H
#define TOOLS_RECORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/verb.h"
#include "os/framing.h"

extern const struct verb_option record_options[]; /* -0 and --format */

/* What record_options asked for. */
enum record_format chosen_format(void);

/* ---- Reading: take records until RECORD_MORE, then fill ---- */

/* Set the first three fields and zero the rest. Its buffer never grows far past the limit. */
struct record_reader {
    int fd;
    enum record_format format;
    size_t limit;
    uint64_t count; /* records taken */
    struct record_buffer buffer;
};

/* Makes no system call. A last record counts even without its terminator. */
enum record_result record_next(struct record_reader *reader, struct span *out);

/* Read once. Returns 0 or an errno: EINTR only after a stop signal, EAGAIN if fd does not block. */
int record_fill(struct record_reader *reader);

/* record_fill(), waiting even if fd does not block. */
int record_fill_blocking(struct record_reader *reader);

void record_reader_free(struct record_reader *reader);

/* ---- Writing: each write(2) is given whole records ---- */

/* Set the first two fields and zero the rest. */
struct record_writer {
    int fd;
    enum record_format format;
    /* If set, writes are at most PIPE_BUF bytes, and it is called before each but the first. */
    void (*on_progress)(void *context);
    void *context;
    uint64_t written; /* bytes that fd has taken, failures included */
    struct bytes buffer;
};

/* They block, and return 0 or an errno: EINTR only after a stop signal. Stop at a failure. */
int record_put(struct record_writer *writer, const void *data, size_t size);
int record_flush(struct record_writer *writer);

/* Discards what was not flushed. */
void record_writer_free(struct record_writer *writer);

#endif
