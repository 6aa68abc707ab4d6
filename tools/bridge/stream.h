/*
 * The stream or list as a whole: setting it up, trimming it, its consumers, and its end.
 *
 * The end is kept beside the stream, in the hash STREAM:pushers, so that every entry is a message
 * to whoever reads it. Each pushed channel has a field there: "open", "done" or "failed: ERROR".
 */
#ifndef BRIDGE_STREAM_H
#define BRIDGE_STREAM_H

#include "bridge/link.h"

/*
 * Redis lets a script go past maxmemory if its first write needs no memory, and this one changes
 * nothing. It is for the writes without which a stream that fills Redis could never be emptied.
 */
#define EVEN_IF_FULL "redis.call('XACK', KEYS[1], '', '0-0')\n"

/* Check the keys' types, and create the stream and the group (unless NULL) if they are missing. */
enum step stream_prepare(struct link *link, const char *group);

/* Pipeline the command that counts the entries or the items. */
void stream_append_length(struct link *link);

/* Remove the group's consumers that have nothing pending: the idle ones, and ours if is_leaving. */
enum step stream_remove_consumers(struct link *link, bool is_leaving);

/* Remove the oldest entries that every group has acked, unless --no-trim, and count the rest. */
enum step stream_trim(struct link *link, uint64_t *length);

/* Keep the stream from ending before this channel has. */
enum step stream_enrol(struct link *link, uint64_t identity);

/* Record that the channel has ended, with an error unless that is NULL. */
enum step stream_sign_off(struct link *link, uint64_t identity, const char *error);

struct ending {
    bool ended;
    bool failed;
    char error[SHMQ_ERROR_MAX + 1];
};

/*
 * Whether the stream has nothing more for this consumer: its pushers have signed off, the group has
 * read every entry, and none is pending but for this consumer's, of which there are at most `held`.
 */
enum step stream_ending(struct link *link, size_t held, struct ending *ending);

#endif
