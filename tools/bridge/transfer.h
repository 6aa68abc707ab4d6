/* What comes of one try at sending or receiving on a socket that never blocks. */
#ifndef BRIDGE_TRANSFER_H
#define BRIDGE_TRANSFER_H

#include <errno.h>
#include <stdbool.h>
#include <string.h>

enum {
    RECEIVE_BYTES = 16 << 10, /* a whole TLS record, so that none stays where poll() misses it */
};

/* One of the first three is set. */
struct transfer {
    size_t bytes;
    short wait_for;      /* POLLIN or POLLOUT, before trying again */
    const char *problem; /* good until the next try */
    bool is_hang_up;     /* the problem is that the server has closed the connection */
    bool is_final;       /* a new connection would have the same problem */
};

/* For an errno, or 0 for the end of the input. */
static inline struct transfer transfer_failure(int error)
{
    return (struct transfer){.problem = error != 0 ? strerror(error) : "it closed the connection",
                             .is_hang_up = error == 0 || error == EPIPE || error == ECONNRESET};
}

#endif
