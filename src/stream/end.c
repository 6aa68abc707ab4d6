/* Completing, aborting and removing a stream. state.h argues the race with a send. */
#include "stream/end.h"

#include "os/text.h"
#include "stream/state.h"
#include "stream/subscription.h"

#include <inttypes.h>

bool stream_failure(const struct stream *s, char text[SHMQ_ERROR_MAX + 1])
{
    uint32_t aborted = load_acquire(&s->header->aborted);
    uint32_t completed = load_acquire(&s->header->completed);
    uint32_t cause = completed >= END_ERROR ? completed : aborted;
    text[0] = '\0';
    if (cause >= END_ERROR && cause < END_ERROR + END_TEXTS)
        copy_shared_text(text, s->header->end_texts[cause - END_ERROR], SHMQ_ERROR_MAX + 1);
    return cause != END_NOT;
}

int stream_end_error(const struct stream *s)
{
    char text[SHMQ_ERROR_MAX + 1];
    if (MAX(load_relaxed(&s->header->completed), load_relaxed(&s->header->aborted)) >
        END_ERROR + END_TEXTS)
        return stream_damaged("its record of how it ended makes no sense");
    if (!stream_failure(s, text))
        return error_set(SHMQ_ECLOSED, "it is completed");
    return error_set(SHMQ_EFAILED, "it was %s%s%s",
                     load_relaxed(&s->header->aborted) ? "aborted" : "completed with an error",
                     *text ? ": " : "", text);
}

int stream_complete(const struct stream *s, const char *error)
{
    uint64_t end_id;
    if (load_acquire(&s->header->aborted))
        return SHMQ_OK;
    state_end(s, &s->header->completed, error);
    return state_seal(s, &end_id);
}

static int abort_stream(const struct stream *s, const char *error)
{
    state_end(s, &s->header->aborted, error);
    return SHMQ_OK;
}

/* Neither way of ending takes a lock, so both work from any PID namespace. */
static int end_by_name(const char *name, int (*end)(const struct stream *, const char *),
                       const char *error)
{
    struct stream s;
    int rc = stream_map(&s, name, SEGMENT_SIGNAL);
    if (rc != SHMQ_OK)
        return rc;
    rc = end(&s, error);
    segment_close(&s.segment);
    return rc;
}

int shmq_stream_complete(const char *name, const char *error)
{
    return error_context(end_by_name(name, stream_complete, error), "complete stream", name);
}

int shmq_stream_abort(const char *name, const char *error)
{
    return error_context(end_by_name(name, abort_stream, error), "abort stream", name);
}

static int check_unused(const struct stream *s)
{
    FOR_EACH_RECORD (const struct stream_participant, participant, &s->participants) {
        uint64_t word = load_acquire(&participant->word);
        if (word && presence_alive(&s->segment, word_serial_of(word)))
            return error_set(SHMQ_EBUSY, "pid %d is attached", load_relaxed(&participant->pid));
    }
    uint64_t end = log_admitted_end(s);
    FOR_EACH_RECORD (const struct stream_subscription, subscription, &s->subscriptions) {
        uint64_t word = load_acquire(&subscription->word);
        uint64_t cursor = load_acquire(&subscription->cursor);
        if (subscription_blocks(word) && (word & SUBSCRIPTION_DURABLE) && cursor < end)
            return error_set(SHMQ_EBUSY, "%s has %" PRIu64 " message%s to ack",
                             subscription_title(subscription).text, end - cursor,
                             end - cursor == 1 ? "" : "s");
    }
    return SHMQ_OK;
}

/* The name goes first: lacking the right to unlink it must not cost the stream its life. */
static int unlink_and_abort(const struct stream *s)
{
    int rc = segment_unlink_own(&stream_kind, s->name, &s->segment);
    return rc == SHMQ_OK ? abort_stream(s, "the stream was removed") : rc;
}

/* Having the turn keeps anybody from attaching and sending between the check and the abort. */
static int remove_if_unused(const struct stream *s)
{
    int rc = object_lock(&s->header->writers_lock, &s->segment, 0, NULL);
    if (rc != SHMQ_OK)
        return rc;
    bool owns = state_own(s);
    rc = check_unused(s);
    if (rc == SHMQ_OK)
        rc = owns ? unlink_and_abort(s) : error_set(SHMQ_EBUSY, "a writer is attached");
    if (owns)
        state_disown(s);
    lock_release(&s->header->writers_lock, &s->segment);
    return rc;
}

static int remove_stream(const char *name, unsigned flags)
{
    bool force = flags & SHMQ_REMOVE_FORCE;
    struct stream s;
    int rc = object_check_remove_flags(flags);
    if (rc != SHMQ_OK)
        return rc;
    rc = stream_map(&s, name, force ? SEGMENT_SIGNAL : SEGMENT_WRITE);
    if (rc != SHMQ_OK)
        return object_remove_unopened(&stream_kind, name, force, rc);
    rc = force ? unlink_and_abort(&s) : remove_if_unused(&s);
    segment_close(&s.segment);
    return rc;
}

int shmq_stream_remove(const char *name, unsigned flags)
{
    return error_context(remove_stream(name, flags), "remove stream", name);
}
