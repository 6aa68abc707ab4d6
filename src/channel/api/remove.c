/* Removing a channel without losing messages or stranding processes. */
#include "channel/recovery/locks.h"
#include "channel/state/end.h"

#include <inttypes.h>

static int check_unused(const struct channel *ch)
{
    uint32_t attached = 0;
    for (uint32_t index = 0; index < participants_used(&ch->table); index++) {
        struct participant participant = participant_read(&ch->table, index);
        attached += participant.word && presence_alive(&ch->segment, participant.serial);
    }
    uint32_t messages = 0;
    for (uint32_t index = 0; index < ch->slot_count; index++)
        messages += word_in(load_acquire(&ch->slots[index].word), ADMITTED);

    if (attached || messages)
        return error_set(
            SHMQ_EBUSY, "it holds %" PRIu32 " message%s, and %" PRIu32 " process%s attached",
            messages, messages == 1 ? "" : "s", attached, attached == 1 ? " is" : "es are");
    return SHMQ_OK;
}

static int abort_and_unlink(const struct channel *ch)
{
    /* The name goes first: lacking the right to unlink it must not cost the channel its life. */
    int rc = segment_unlink_own(&channel_kind, ch->name, &ch->segment);
    if (rc == SHMQ_OK)
        end_abort(ch, "the channel was removed");
    return rc;
}

/* The locks keep anybody from attaching and sending between the check and the abort. */
static int remove_if_unused(const struct channel *ch)
{
    int rc = lock_both_unrepaired_or_busy(ch);
    if (rc != SHMQ_OK)
        return rc;
    rc = check_unused(ch);
    if (rc == SHMQ_OK)
        rc = abort_and_unlink(ch);
    unlock_both(ch);
    return rc;
}

static int remove_channel(const char *name, unsigned flags)
{
    int rc = object_check_remove_flags(flags);
    if (rc != SHMQ_OK)
        return rc;
    bool force = flags & SHMQ_REMOVE_FORCE;

    struct channel ch;
    rc = channel_open(name, force ? SEGMENT_SIGNAL : SEGMENT_WRITE, &ch);
    if (rc != SHMQ_OK)
        return object_remove_unopened(&channel_kind, name, force, rc);
    rc = force ? abort_and_unlink(&ch) : remove_if_unused(&ch);
    channel_close(&ch);
    return rc;
}

int shmq_remove(const char *name, unsigned flags)
{
    return error_context(remove_channel(name, flags), "remove", name);
}
