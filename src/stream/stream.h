/* One process's mapping of a stream. */
#ifndef SHMQ_STREAM_STREAM_H
#define SHMQ_STREAM_STREAM_H

#include "stream/layout.h"

struct stream {
    struct stream_header *header;
    struct stream_entry *entries;
    uint64_t entry_mask;
    unsigned char *memory;
    shmq_stream_config config; /* checked, and private, so that it can be trusted */
    struct segment segment;
    struct participant_table participants;
    struct participant_table subscriptions;
    char name[SHMQ_NAME_MAX + 1];
};

extern const struct segment_kind stream_kind;

/* These two map a stream, which must then stay where it is. Close its segment to unmap it. */
int stream_map(struct stream *s, const char *name, enum segment_access access);

/* For writing. If the stream is missing it is made from config or, if that is NULL, waited for. */
int stream_find(struct stream *s, const char *name, const shmq_stream_config *config,
                int64_t wait_ns, const shmq_cancel *cancel);

/* contents may be NULL. */
int stream_create_holding(const char *name, const shmq_stream_config *given,
                          const struct segment_contents *contents);

/* For those contents: give the segment, which has no name yet, this identity, and map it as s. */
int stream_adopt_new(struct stream *s, const char *name, const struct segment *segment,
                     uint64_t identity);

#define stream_damaged(what) error_set(SHMQ_ECORRUPT, "it is damaged: %s", what)

static inline bool stream_has_single_writer(const struct stream *s)
{
    return s->config.flags & SHMQ_SINGLE_WRITER;
}

/* Whether a serial, which may be 0, is another mapping's whose process is alive. A system call. */
static inline bool stream_is_rival(const struct stream *s, uint64_t serial)
{
    return serial && serial != s->segment.serial && presence_alive(&s->segment, serial);
}

/* Every record of a table that has ever been taken. */
#define FOR_EACH_RECORD(type, record, table)                                                       \
    for (type *record = (table)->records, *const record##_end = record + participants_used(table); \
         record < record##_end; record++)

#endif
