/* What the bridge's cases ask of their module, peers/bridge.c. */
#ifndef BENCH_BRIDGE_H
#define BENCH_BRIDGE_H

#include <stdbool.h>
#include <stddef.h>

struct crossing {
    bool bridged; /* by shmq-bridge and a channel, and not by the bare client */
    bool pulling;
    bool from_list;
    size_t size; /* of each message; a multiple of 8 */
};

/* Each returns messages a second. */
struct crossings {
    double (*push)(const struct crossing *crossing);
    double (*pull)(const struct crossing *crossing);
};

#endif
