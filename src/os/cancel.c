/*
 * Cancel tokens.
 *
 * Firing must be safe in a signal handler, so it walks no list of sleepers or children. It sets a
 * flag and wakes every cancellable sleeper in the process, and each looks at its own token. A
 * linked token holds all of its ancestors in one array, so that look needs no recursion.
 */
#include "os/cancel.h"

#include "os/error.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

struct shmq_cancel {
    _Atomic bool fired;
    _Atomic size_t references;
    size_t ancestor_count;
    shmq_cancel *ancestors[];
};

_Atomic uint32_t cancel_epoch;

static void add_ancestor(shmq_cancel *token, shmq_cancel *ancestor)
{
    for (size_t i = 0; i < token->ancestor_count; i++)
        if (token->ancestors[i] == ancestor)
            return;
    token->ancestors[token->ancestor_count++] = cancel_retain(ancestor);
}

int shmq_cancel_create(shmq_cancel *const *parents, size_t count, shmq_cancel **out)
{
    if (!out || (count && !parents))
        return error_set(SHMQ_EINVAL, "cannot make a cancel token: an argument is NULL");
    size_t most = 0;
    for (size_t i = 0; i < count; i++)
        most += parents[i] ? 1 + parents[i]->ancestor_count : 0;

    shmq_cancel *token = calloc(1, sizeof *token + most * sizeof(shmq_cancel *));
    if (!token)
        return error_from_errno("cannot make a cancel token");
    token->references = 1;
    for (size_t i = 0; i < count; i++) {
        if (!parents[i])
            continue;
        add_ancestor(token, parents[i]);
        for (size_t j = 0; j < parents[i]->ancestor_count; j++)
            add_ancestor(token, parents[i]->ancestors[j]);
    }
    *out = token;
    return SHMQ_OK;
}

void shmq_cancel_fire(shmq_cancel *token)
{
    if (!token)
        return;
    int saved = errno;
    /* Flag, then epoch. Pairs with cond_sleep(), which reads the epoch and then the flag. */
    atomic_store(&token->fired, true);
    atomic_fetch_add(&cancel_epoch, 1);
    syscall(SYS_futex, &cancel_epoch, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    errno = saved;
}

bool shmq_cancel_fired(const shmq_cancel *token)
{
    if (!token)
        return false;
    for (size_t i = 0; i < token->ancestor_count; i++)
        if (atomic_load(&token->ancestors[i]->fired))
            return true;
    return atomic_load(&token->fired);
}

void cancel_rearm(shmq_cancel *token)
{
    atomic_store(&token->fired, false);
}

shmq_cancel *cancel_retain(shmq_cancel *token)
{
    if (token)
        atomic_fetch_add(&token->references, 1);
    return token;
}

static bool was_last_reference(shmq_cancel *token)
{
    return atomic_fetch_sub(&token->references, 1) == 1;
}

/* Free an unreferenced token, and each ancestor that only it kept. */
static void free_lineage(shmq_cancel *token) // NOLINT(misc-no-recursion): as deep as the links
{
    for (size_t i = 0; i < token->ancestor_count; i++)
        if (was_last_reference(token->ancestors[i]))
            free_lineage(token->ancestors[i]);
    free(token);
}

void shmq_cancel_destroy(shmq_cancel *token)
{
    if (token && was_last_reference(token))
        free_lineage(token);
}
