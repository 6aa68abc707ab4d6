/* The names that runs make up for their channels, and removing those of killed runs. */
#ifndef SHMQ_SUPERVISOR_LEFTOVERS_H
#define SHMQ_SUPERVISOR_LEFTOVERS_H

#include "supervisor/state/wire.h"

enum {
    UNIQUE_NAME_BYTES = 32,
};

void leftovers_make_name(char name[UNIQUE_NAME_BYTES]);

/* Attach to an own channel that the supervisor has no other handle on. Returns an SHMQ_E* code. */
int leftovers_claim(struct wire *wire);

void leftovers_remove(void);

#endif
