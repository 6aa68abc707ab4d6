/* Showing whole messages with no lock. They are copies, as a slot may be reused at any moment. */
#ifndef SHMQ_CHANNEL_INSPECT_COPIES_H
#define SHMQ_CHANNEL_INSPECT_COPIES_H

#include "channel/format/channel.h"

struct message_copy {
    uint32_t index;
    uint64_t word;
    shmq_msg msg;
    char note[SHMQ_NOTE_MAX + 1];
};

struct copy_request {
    bool (*wanted)(void *context, uint32_t index, uint64_t word);
    int (*show)(void *context, const struct message_copy *copy); /* nonzero ends the walk */
    void *context;
};

/* Show the wanted messages by id. Returns SHMQ_OK, SHMQ_ESYSTEM, or what ended the walk. */
int show_copies(const struct channel *ch, const struct copy_request *request);

#endif
