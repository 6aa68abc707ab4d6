/* Stopping a child in the middle of a send, when it has found room and has yet to commit. */
#ifndef SHMQ_TESTS_HELD_COPY_H
#define SHMQ_TESTS_HELD_COPY_H

#include "support/child.h"
#include "support/fixture.h"

#include <signal.h>
#include <sys/mman.h>

static void *held_bytes;
static size_t held_size;

static inline void hold_and_allow(int signal)
{
    (void)signal;
    child_hold();
    mprotect(held_bytes, held_size, PROT_READ);
}

/* In a child: zeros whose first reading calls child_hold(). */
static inline const void *bytes_that_hold(size_t size)
{
    held_size = size;
    held_bytes = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(held_bytes, MAP_FAILED);
    struct sigaction action = {.sa_handler = hold_and_allow, .sa_flags = (int)SA_RESETHAND};
    assert_int_equal(sigaction(SIGSEGV, &action, NULL), 0);
    return held_bytes;
}

#endif
