/* Attaching to a channel and detaching from it. */
#include "channel/member.h"

#include "channel/pollable.h"
#include "channel/reap.h"
#include "channel/wait.h"
#include "os/cancel.h"

#include <bsd/stdlib.h>
#include <inttypes.h>
#include <unistd.h>

static int find_channel(struct channel *ch, const char *name, const struct attachment *how)
{
    struct deadline deadline = {.timeout_ns = how->wait_ns, .cancel = how->cancel};
    if (shmq_cancel_fired(how->cancel))
        return cancel_error();
    for (;;) {
        int rc = channel_open(name, SEGMENT_WRITE, ch);
        if (rc != SHMQ_ENOENT)
            return rc;
        rc = how->create ? channel_create(name, how->create)
                         : segment_await(&channel_kind, &deadline);
        if (rc != SHMQ_OK && rc != SHMQ_EEXIST)
            return rc;
    }
}

static int check_single(const struct channel *ch, shmq_role role)
{
    bool writer = role == SHMQ_ROLE_WRITER;
    if (!(ch->config.flags & (writer ? SHMQ_SINGLE_WRITER : SHMQ_SINGLE_READER)))
        return SHMQ_OK;
    for (const struct row *row = ch->rows; row < ch->rows + rows_used(ch); row++)
        if (row_role(load_acquire(&row->word)) == role)
            return error_set(SHMQ_EBUSY, "it allows one %s, and pid %d (%.*s) is attached",
                             writer ? "writer" : "reader", (int)load_relaxed(&row->pid),
                             COMMAND_BYTES - 1, row->command);
    return SHMQ_OK;
}

/* Under both locks, with the departed reaped. */
static int take_row(struct member *m)
{
    const struct channel *ch = &m->ch;
    uint32_t index = 0;
    while (index < rows_used(ch) && load_relaxed(&ch->rows[index].word))
        index++;
    if (index == ch->config.max_participants)
        return error_set(SHMQ_EBUSY,
                         "it has its most participants (max-participants is %" PRIu32 ")", index);

    m->index = index;
    m->row = &ch->rows[index];
    m->marks = row_marks(ch, index);
    row_clear(ch, index); /* only damage leaves anything in a free row */
    store_relaxed(&m->row->attached_ns, clock_coarse_ns());
    store_relaxed(&m->row->pid, getpid());
    copy_text_whole(m->row->command, getprogname(), sizeof m->row->command);
    if (index == rows_used(ch))
        store_release(&ch->shared->status.rows_used, index + 1);
    /* COMMIT. From here a death is a crash, for somebody to reap. */
    store_release(&m->row->word, row_word(ch->segment.serial, ROW_ACTIVE, m->role));
    return SHMQ_OK;
}

/* Only damage to the count of serials gives us a dead process's, whose row would then seem alive.
 */
static int reap_namesakes(const struct channel *ch)
{
    int rc = SHMQ_OK;
    for (uint32_t row = 0; row < rows_used(ch) && rc == SHMQ_OK; row++)
        if (row_serial(load_acquire(&ch->rows[row].word)) == ch->segment.serial)
            rc = reap_row(ch, row);
    return rc;
}

static int join(struct member *m, const shmq_cancel *cancel)
{
    struct deadline deadline = {.timeout_ns = LOCK_PATIENCE_NS, .cancel = cancel};
    int rc = patience(lock_both(&m->ch, &deadline));
    if (rc != SHMQ_OK)
        return rc;
    rc = reap_namesakes(&m->ch);
    if (rc == SHMQ_OK)
        rc = reap_all(&m->ch);
    if (rc == SHMQ_OK)
        rc = check_single(&m->ch, m->role);
    if (rc == SHMQ_OK)
        rc = take_row(m);
    unlock_both(&m->ch);
    return rc;
}

int member_open(struct member *m, const char *name, const struct attachment *how)
{
    *m = (struct member){.role = how->role, .pace = PACE_INIT};
    int rc = find_channel(&m->ch, name, how);
    if (rc != SHMQ_OK)
        return rc;
    rc = join(m, how->cancel);
    if (rc != SHMQ_OK) {
        channel_close(&m->ch);
        return rc;
    }
    m->cancel = cancel_retain(how->cancel);
    return SHMQ_OK;
}

int member_open_as_onlooker(struct member *m, const char *name, shmq_cancel *cancel,
                            struct row *row)
{
    *m = (struct member){.row = row, .cancel = cancel};
    return channel_open(name, SEGMENT_WRITE, &m->ch);
}

static void leave(struct member *m, enum row_state parting)
{
    const struct channel *ch = &m->ch;
    uint64_t word = row_word(ch->segment.serial, parting, m->role);
    /* COMMIT. From here a death is no crash, and if the locks are not to be had a patrol will do
     * the rest. */
    store_release(&m->row->word, word);
    if (lock_both(ch, PATIENTLY) != SHMQ_OK)
        return;
    if (load_relaxed(&m->row->word) == word)
        reap_row(ch, m->index);
    unlock_both(ch);
}

void member_close(struct member *m, enum row_state parting)
{
    bool forked = presence_forked(&m->ch.segment);
    pollable_close(m->pollable, forked);
    if (!forked)
        leave(m, parting);
    channel_close(&m->ch);
    shmq_cancel_destroy(m->cancel);
}
