/* Attaching a handle to a channel, and detaching it. */
#ifndef SHMQ_CHANNEL_API_ATTACH_H
#define SHMQ_CHANNEL_API_ATTACH_H

#include "channel/wait/handle.h"

struct attachment {
    shmq_role role;
    const shmq_config *create;
    int64_t wait_ns;
    int64_t lock_wait_ns;
    shmq_cancel *cancel;
    uint32_t spin;
};

int handle_attach(struct handle *h, const char *name, const struct attachment *how);
void handle_detach(struct handle *h, enum participant_state parting);

/* As shmq_reader_fd(). */
int handle_fd(struct handle *h, int *fd);

#endif
