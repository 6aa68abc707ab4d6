/* A stream's entries: their ids, their fields, and the origin that names a message everywhere. */
#ifndef BRIDGE_ENTRY_H
#define BRIDGE_ENTRY_H

#include "bridge/link.h"

#define ORIGIN_FIELD "origin"
#define TAG_FIELD    "tag"

struct entry_id {
    uint64_t ms;
    uint64_t sequence;
};

/* An entry id or an origin. Returned by value, as a short_text is. */
struct id_text {
    char text[sizeof "18446744073709551615-18446744073709551615"];
};

/* False if the reply is NULL or no id. */
bool entry_id_parse(const redisReply *reply, struct entry_id *id);
struct id_text entry_id_text(struct entry_id id);

/* What an entry says. It points into the reply that it was parsed from. */
struct stream_entry {
    struct entry_id id;
    const redisReply *fields;  /* names and values in turn; NULL if the entry was deleted */
    const redisReply *payload; /* NULL if it lacks job.field */
    uint64_t tag;              /* its producer's */
    const char *origin;        /* the pusher's; for another client's entry, the entry's id */
    uint64_t origin_number;    /* the same in 64 bits */
};

/* False if the reply is NULL or no entry. */
bool entry_parse(const redisReply *reply, struct stream_entry *entry);

/* Pipeline the XADD, or the LPUSH, for a message of the channel with this identity. */
void entry_append(struct link *link, uint64_t identity, const shmq_msg *msg);

/* Pipeline the words of `before`, the first `own` of the entry's names and values, and the words
 * of `after`. Both lists end with NULL. */
void entry_append_copy(struct link *link, const char *const *before,
                       const struct stream_entry *entry, size_t own, const char *const *after);

#endif
