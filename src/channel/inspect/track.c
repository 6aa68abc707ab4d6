/*
 * What a relay needs: a channel's identity, its room, and the fate of each message.
 *
 * An ack leaves no trace, which keeps it one compare-and-swap. The only other way out of a channel
 * that never drops is a drain, and that marks the slot's note before it frees the slot. So a
 * message that has left its slot was acked, unless the note says otherwise. Only a later message's
 * note can wipe the mark out, and by then the drain has been counted: if the drained total has not
 * moved since the message was last seen, there was no mark.
 *
 * None of that holds over a restore, which moves messages to other slots, and may lack some and
 * give their ids out again. So a ticket has the channel's incarnation. Release
 * 0.1 left 0 in that field, which is the incarnation of every channel that it made.
 */
#include "channel/api/internal.h"
#include "channel/api/reader.h"
#include "channel/api/writer.h"
#include "channel/state/note.h"
#include "channel/state/transitions.h"

#include <inttypes.h>

uint64_t shmq_writer_identity(const shmq_writer *w)
{
    return w ? w->handle.ch.identity : 0;
}

uint64_t shmq_reader_identity(const shmq_reader *r)
{
    return r ? r->handle.ch.identity : 0;
}

static const struct handle *handle_of(const shmq_writer *w)
{
    return w ? &w->handle : NULL;
}

static int check_given(const shmq_writer *w, const void *pointer, const char *name)
{
    int rc = handle_check(handle_of(w));
    return rc == SHMQ_OK && !pointer ? error_set(SHMQ_EINVAL, "%s is NULL", name) : rc;
}

static int count_places(const struct channel *ch, uint64_t *places)
{
    if (channel_has_ended(ch))
        return end_error(ch);
    uint64_t queued = queue_length(ch);
    *places = queued < ch->config.capacity ? ch->config.capacity - queued : 0;
    return SHMQ_OK;
}

int shmq_room(const shmq_writer *w, uint64_t *places)
{
    int rc = check_given(w, places, "places");
    if (rc == SHMQ_OK)
        rc = count_places(&w->handle.ch, places);
    return error_context(rc, "send to", handle_name(handle_of(w)));
}

int shmq_commit_tracked(shmq_writer *w, shmq_buffer *buffer, shmq_ticket *ticket,
                        int64_t timeout_ns)
{
    int rc = check_given(w, ticket, "ticket");
    if (rc != SHMQ_OK)
        return error_context(rc, "commit to", handle_name(handle_of(w)));
    const struct channel *ch = &w->handle.ch;
    if (!ch->config.capacity || ch->config.full_mode != SHMQ_FULL_WAIT)
        return error_context(
            error_set(SHMQ_EINVAL,
                      "messages cannot be tracked at capacity 0 or in a dropping mode"),
            "commit to", ch->name);

    uint64_t drained = total_read(ch, TOTAL_DRAINED);
    rc = shmq_commit(w, buffer, timeout_ns);
    if (rc == SHMQ_OK)
        *ticket = (shmq_ticket){buffer->id, drained, buffer->slot_, ch->incarnation};
    return rc;
}

static bool is_of_other_incarnation(const struct channel *ch, const shmq_ticket *ticket)
{
    return ticket->id && ticket->incarnation_ != ch->incarnation;
}

static int check_ticket(const struct channel *ch, const shmq_ticket *ticket)
{
    if (!ticket->id || ticket->slot_ >= ch->slot_count || is_of_other_incarnation(ch, ticket))
        return error_set(SHMQ_EINVAL, "the ticket is not one of this channel's");
    return SHMQ_OK;
}

/* Ids are never reused, so if the id still matches, the word that was read before it is its own. */
static bool is_in_slot(const struct channel *ch, const shmq_ticket *ticket, uint64_t *word)
{
    const struct slot *slot = &ch->slots[ticket->slot_];
    *word = load_acquire(&slot->word);
    return word_in(*word, ADMITTED | IN(SLOT_INVALID)) && load_acquire(&slot->id) == ticket->id;
}

static shmq_fate how_it_left(const struct channel *ch, const shmq_ticket *ticket)
{
    uint64_t noted = load_acquire(&ch->notes[ticket->slot_].id);
    if (noted == (ticket->id | NOTE_DRAINED))
        return SHMQ_FATE_DRAINED;
    if ((noted & ~NOTE_DRAINED) <= ticket->id || total_read(ch, TOTAL_DRAINED) == ticket->drained_)
        return SHMQ_FATE_ACKED;
    return SHMQ_FATE_UNKNOWN;
}

static int track(const struct channel *ch, shmq_ticket *ticket, shmq_outcome *outcome)
{
    if (is_of_other_incarnation(ch, ticket)) {
        *outcome = (shmq_outcome){.fate = SHMQ_FATE_UNKNOWN};
        return SHMQ_OK;
    }
    int rc = check_ticket(ch, ticket);
    if (rc != SHMQ_OK)
        return rc;

    uint64_t drained = total_read(ch, TOTAL_DRAINED);
    uint64_t word;
    if (!is_in_slot(ch, ticket, &word)) {
        *outcome = (shmq_outcome){.fate = how_it_left(ch, ticket)};
        return SHMQ_OK;
    }
    if (word_state(word) == SLOT_INVALID)
        return channel_damaged("a slot makes no sense");

    ticket->drained_ = drained;
    *outcome = (shmq_outcome){.deliveries = slot_deliveries(ch, ticket->slot_, word)};
    outcome->fate = word_state(word) == SLOT_LEASED ? SHMQ_FATE_LEASED : SHMQ_FATE_QUEUED;
    if (word_state(word) == SLOT_DEAD) {
        note_read(ch, ticket->slot_, outcome->reason);
        /* If a drain is at it just now, the next call tells how that ended. */
        if (slot_unchanged(&ch->slots[ticket->slot_], word))
            outcome->fate = SHMQ_FATE_DEAD;
        else
            outcome->reason[0] = '\0';
    }
    return SHMQ_OK;
}

int shmq_track(const shmq_writer *w, shmq_ticket *ticket, shmq_outcome *outcome)
{
    int rc = check_given(w, ticket, "ticket");
    if (rc == SHMQ_OK)
        rc = outcome ? track(&w->handle.ch, ticket, outcome)
                     : error_set(SHMQ_EINVAL, "outcome is NULL");
    return error_context(rc, "track in", handle_name(handle_of(w)));
}

int writer_purge(shmq_writer *w, const shmq_ticket *ticket, int64_t lock_wait_ns)
{
    const struct channel *ch = &w->handle.ch;
    struct deadline deadline = lock_deadline(lock_wait_ns, NULL);
    int rc = lock_result(lock_both(ch, &deadline), lock_wait_ns);
    if (rc != SHMQ_OK)
        return rc;
    uint64_t word;
    bool freed = is_in_slot(ch, ticket, &word) && word_state(word) == SLOT_DEAD &&
                 slot_drain(ch, ticket->slot_, word);
    unlock_both(ch);
    if (!freed)
        return error_set(SHMQ_ESTALE, "message %" PRIu64 " is not a dead letter", ticket->id);
    cond_signal(&ch->shared->settled);
    return SHMQ_OK;
}

int shmq_purge(shmq_writer *w, const shmq_ticket *ticket)
{
    int rc = check_given(w, ticket, "ticket");
    if (rc == SHMQ_OK)
        rc = check_ticket(&w->handle.ch, ticket);
    if (rc == SHMQ_OK)
        rc = writer_purge(w, ticket, 0);
    return error_context(rc, "purge from", handle_name(handle_of(w)));
}
