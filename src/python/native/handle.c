/* Whether a handle may be used. */
#include "handle.h"

static unsigned forks;

static void count_fork(void)
{
    forks++;
}

bool handle_watch_forks(void)
{
    if (pthread_atfork(NULL, NULL, count_fork) == 0)
        return true;
    PyErr_NoMemory();
    return false;
}

void handle_adopt(Handle *h)
{
    h->forks = forks;
}

bool handle_is_forked(const Handle *h)
{
    return h->forks != forks;
}

bool handle_open(const Handle *h)
{
    if (h->closed)
        raise_as(SHMQ_ECANCELED, "the %s of \"%U\" is closed", h->kind->noun, h->name);
    else if (handle_is_forked(h))
        raise_as(SHMQ_EFORKED,
                 "the %s of \"%U\" was opened before a fork: open another in the child",
                 h->kind->noun, h->name);
    else
        return true;
    return false;
}
