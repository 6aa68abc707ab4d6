/*
 * For the only process that changes a condvar's condition: signalling with no fence.
 *
 * A fence makes a streaming side wait for every cache line that it has written. So once nobody has
 * slept for a while, the signaller says in cond->unfenced that it has stopped fencing. A waiter
 * that sees this, after arming, has the kernel make the fence on the signaller's core. The
 * signaller then finds the condvar armed and goes back to fencing, so slow traffic never pays for
 * that call.
 */
#ifndef SHMQ_OS_SIGNALLER_H
#define SHMQ_OS_SIGNALLER_H

#include "os/cond.h"

/* Private to the signalling process. */
struct signaller {
    bool unfenced;
    bool registered;        /* the kernel will fence on its behalf; else it always fences itself */
    uint32_t quiet_signals; /* since one found a waiter */
};

/* Become the condvar's signaller. The first call in a process with threads takes milliseconds. */
void signaller_init(struct signaller *signaller, struct cond *cond);

/* The signaller will change the condition no more. */
static inline void signaller_leave(struct cond *cond)
{
    store_release(&cond->unfenced, 0);
}

void signaller_signal_fenced(struct signaller *signaller, struct cond *cond);

/* As a fence and a cond_signal(), to any process that calls cond_fence_signaller(). */
HOT_INLINE void signaller_signal(struct signaller *signaller, struct cond *cond)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(!signaller->unfenced || cond_is_armed(cond)))
        signaller_signal_fenced(signaller, cond);
}

#endif
