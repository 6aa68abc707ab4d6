/* Describing a limiter from a read-only mapping. */
#include "patterns/limiter.h"

#include <stdlib.h>
#include <string.h>

struct report {
    shmq_limiter_status status; /* first, so that freeing it frees all */
    shmq_limiter_config config;
    shmq_limiter_participant participants[];
};

/* False if the participant is free, or changed hands meanwhile. */
static bool describe_participant(const shmq_limiter *l,
                                 const struct limiter_participant *participant, int64_t now_ns,
                                 shmq_limiter_participant *p)
{
    uint64_t serial = load_acquire(&participant->serial);
    if (!serial)
        return false;
    *p = (shmq_limiter_participant){
        .pid = load_relaxed(&participant->pid),
        .alive = presence_alive(&l->segment, serial),
        .holding = load_acquire(&participant->held),
        .wanted = load_acquire(&participant->wanted),
    };
    memcpy(p->command, participant->command, sizeof p->command - 1);
    if (p->holding)
        p->held_ns = clock_span(load_relaxed(&participant->held_since_ns), now_ns);
    if (p->wanted)
        p->waited_ns = clock_span(load_relaxed(&participant->waiting_since_ns), now_ns);
    return load_acquire(&participant->serial) == serial;
}

static uint64_t available(const shmq_limiter *l, uint64_t in_use, int64_t now_ns)
{
    if (l->config.slots)
        return l->config.slots - in_use;
    double debt_ns = (double)clock_span(now_ns, load_relaxed(&l->shared->full_at_ns));
    double tokens = (double)l->config.burst - debt_ns * l->config.rate / (double)NS_PER_S;
    return tokens > 0 ? (uint64_t)tokens : 0;
}

static void describe(const shmq_limiter *l, struct report *report)
{
    shmq_limiter_status *status = &report->status;
    int64_t now_ns = segment_now_ns(&l->segment);
    report->config = l->config;
    status->config = &report->config;
    status->participants = report->participants;
    status->acquired = load_relaxed(&l->shared->acquired);
    status->crashes = load_relaxed(&l->shared->crashes);
    FOR_EACH_LIMITER_PARTICIPANT (participant, l) {
        shmq_limiter_participant *p = &report->participants[status->participant_count];
        if (!describe_participant(l, participant, now_ns, p))
            continue;
        status->participant_count++;
        /* A slot that moves on during the walk is seen twice. */
        uint64_t holding = MIN(p->holding, l->config.slots - status->in_use);
        status->in_use += holding;
        status->orphaned += p->alive ? 0 : holding;
        status->waiting += p->alive && p->wanted;
        status->crashes += !p->alive;
    }
    status->available = available(l, status->in_use, now_ns);
}

static int stat_limiter(const char *name, unsigned flags, shmq_limiter_status **out)
{
    shmq_limiter l;
    int rc = object_check_stat_arguments(flags, out);
    if (rc == SHMQ_OK)
        rc = limiter_map(name, SEGMENT_READ, &l);
    if (rc != SHMQ_OK)
        return rc;
    struct report *report =
        calloc(1, sizeof *report + l.config.max_participants * sizeof *report->participants);
    if (report) {
        describe(&l, report);
        *out = &report->status;
    } else {
        rc = error_from_errno("making a status");
    }
    segment_close(&l.segment);
    return rc;
}

int shmq_limiter_stat(const char *name, unsigned flags, shmq_limiter_status **out)
{
    return error_context(stat_limiter(name, flags, out), "inspect limiter", name);
}

void shmq_limiter_status_free(shmq_limiter_status *status)
{
    free(status);
}
