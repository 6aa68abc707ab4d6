/* Attaching to a channel and detaching from it. */
#include "channel/api/attach.h"

#include "channel/api/lifecycle.h"
#include "wait/pollable.h"

#include <unistd.h>

static int reap_now(const struct channel *ch, uint32_t index)
{
    return reap(ch, &(uint16_t){(uint16_t)index}, 1);
}

/* Under both locks. A rival that has died only just now makes way. */
static int check_single(const struct channel *ch, shmq_role role)
{
    bool writer = role == SHMQ_ROLE_WRITER;
    if (!(ch->config.flags & (writer ? SHMQ_SINGLE_WRITER : SHMQ_SINGLE_READER)))
        return SHMQ_OK;
    int rc = SHMQ_OK;
    for (uint32_t index = 0; index < participants_used(&ch->table) && rc == SHMQ_OK; index++) {
        struct participant rival = participant_read(&ch->table, index);
        const struct channel_participant *record = &ch->participants[index];
        if (participant_role(rival.word) != role)
            continue;
        rc = participant_is_gone(&ch->table, rival)
                 ? reap_now(ch, index)
                 : error_set(SHMQ_EBUSY, "it allows one %s, and pid %d (%.*s) is attached",
                             writer ? "writer" : "reader", (int)load_relaxed(&record->pid),
                             COMMAND_BYTES - 1, record->command);
    }
    return rc;
}

/* Under both locks. */
static int enter(struct handle *h)
{
    const struct channel *ch = &h->ch;
    uint32_t index;
    int rc = participants_find_free(&ch->table, &index);
    if (rc != SHMQ_OK)
        return rc;
    owner_init(&h->owner, ch, index);
    store_relaxed(&h->owner.self->attached_ns, clock_coarse_ns());
    participant_enter(&ch->table, index,
                      participant_word(ch->segment.serial, PARTICIPANT_ACTIVE, h->role), getpid());
    return SHMQ_OK;
}

/* Only damage to the count of serials gives us a dead process's, which would then seem alive. */
static int reap_namesakes(const struct channel *ch)
{
    int rc = SHMQ_OK;
    for (uint32_t index = 0; index < participants_used(&ch->table) && rc == SHMQ_OK; index++)
        if (participant_serial(load_acquire(&ch->participants[index].word)) == ch->segment.serial)
            rc = reap_now(ch, index);
    return rc;
}

static int join(struct handle *h, const struct attachment *how)
{
    const struct channel *ch = &h->ch;
    struct participant_list gone;
    recovery_find_gone(ch, &gone); /* the costly part, so before the locks */

    struct deadline deadline = lock_deadline(how->lock_wait_ns, how->cancel);
    int rc = lock_result(lock_both(ch, &deadline), how->lock_wait_ns);
    if (rc != SHMQ_OK)
        return rc;
    rc = reap_namesakes(ch);
    if (rc == SHMQ_OK)
        rc = reap_if_gone(ch, &gone);
    if (rc == SHMQ_OK)
        rc = check_single(ch, h->role);
    if (rc == SHMQ_OK)
        rc = enter(h);
    unlock_both(ch);
    return rc;
}

int handle_attach(struct handle *h, const char *name, const struct attachment *how)
{
    *h = (struct handle){.role = how->role};
    if (how->lock_wait_ns > 0 && how->lock_wait_ns < LOCK_PATIENCE_NS)
        h->close_wait_ns = how->lock_wait_ns;
    struct if_missing if_missing = {
        channel_create, how->create, {how->wait_ns, .cancel = how->cancel}};
    int rc = pace_check_choice(how->spin);
    if (rc == SHMQ_OK)
        rc = object_find(&channel_kind, name, &if_missing, &h->ch.segment);
    if (rc == SHMQ_OK)
        rc = channel_adopt(&h->ch, name, false);
    if (rc != SHMQ_OK)
        return rc;
    rc = join(h, how);
    if (rc != SHMQ_OK) {
        channel_close(&h->ch);
        return rc;
    }
    handle_init_waiter(h, cancel_retain(how->cancel));
    h->waiter.pace.choice = how->spin;
    return SHMQ_OK;
}

static void leave(struct handle *h, enum participant_state parting)
{
    const struct channel *ch = &h->ch;
    uint64_t word = participant_word(ch->segment.serial, parting, h->role);
    /* COMMIT. From here a death is no crash, and if the locks are not to be had, the periodic check
     * will do the rest. */
    store_release(&h->owner.self->word, word);
    struct deadline deadline = lock_deadline(h->close_wait_ns, NULL);
    if (lock_both(ch, &deadline) != SHMQ_OK)
        return;
    if (load_relaxed(&h->owner.self->word) == word)
        reap_now(ch, h->owner.index);
    unlock_both(ch);
}

void handle_detach(struct handle *h, enum participant_state parting)
{
    bool forked = presence_forked(&h->ch.segment);
    pollable_close(h->waiter.pollable, forked);
    if (!forked)
        leave(h, parting);
    channel_close(&h->ch);
    shmq_cancel_destroy(h->waiter.cancel);
}

int handle_fd(struct handle *h, int *fd)
{
    int rc = handle_check(h);
    return error_context(rc == SHMQ_OK ? pollable_open(&h->waiter, fd) : rc, "poll",
                         handle_name(h));
}
