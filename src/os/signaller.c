/* When a lone signaller fences, and when it leaves that to its waiters: see signaller.h. */
#include "os/signaller.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    QUIET_SIGNALS = 256, /* whose fences cost about as much as one membarrier() */
};

void signaller_init(struct signaller *signaller, struct cond *cond)
{
    signaller_leave(cond); /* for one that died */
    *signaller = (struct signaller){
        .registered = syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) == 0};
}

void signaller_signal_fenced(struct signaller *signaller, struct cond *cond)
{
    cpu_fence();
    if (cond_is_armed(cond)) {
        signaller_leave(cond);
        signaller->unfenced = false;
        signaller->quiet_signals = 0;
        cond_wake_armed(cond);
    } else if (signaller->registered && ++signaller->quiet_signals >= QUIET_SIGNALS) {
        store_relaxed(&cond->unfenced, 1);
        cpu_fence(); /* a waiter that has not seen the flag is seen by every later signal */
        signaller->unfenced = true;
    }
}
