/* A writer's handle: opening it, completing its channel, and closing it. */
#include "channel/api/writer.h"

#include "channel/api/attach.h"
#include "channel/api/internal.h"
#include "channel/api/lifecycle.h"
#include "channel/api/producer.h"
#include "object/failure.h"
#include "os/options.h"

#include <stdlib.h>

static int open_writer(const char *name, const shmq_writer_options *given, shmq_writer **out)
{
    shmq_writer_options options = SHMQ_WRITER_OPTIONS_INIT;
    int rc = out ? options_import(&options, sizeof options, given)
                 : error_set(SHMQ_EINVAL, "out is NULL");
    if (rc != SHMQ_OK)
        return rc;
    shmq_writer *w = calloc(1, sizeof *w);
    if (!w)
        return error_from_errno("making a handle");
    struct attachment how = {SHMQ_ROLE_WRITER,     options.create, options.wait_ns,
                             options.lock_wait_ns, options.cancel, options.spin};
    rc = handle_attach(&w->handle, name, &how);
    if (rc != SHMQ_OK) {
        free(w);
        return rc;
    }
    w->sender = w->handle.ch.segment.serial << SENDER_PID_BITS |
                (uint64_t)sender_pid((uint64_t)load_relaxed(&w->handle.owner.self->pid));
    w->on_drop = options.on_drop;
    w->context = options.context;
    rc = options.producer ? producer_take(w, options.producer, options.lock_wait_ns) : SHMQ_OK;
    if (rc != SHMQ_OK) {
        struct failure failure = {.rc = SHMQ_OK};
        failure_keep(&failure, rc);
        shmq_writer_abandon(w);
        return failure_raise(&failure);
    }
    *out = w;
    return SHMQ_OK;
}

int shmq_writer_open(const char *name, const shmq_writer_options *options, shmq_writer **out)
{
    return error_context(open_writer(name, options, out), "write to", name);
}

const shmq_config *shmq_writer_config(const shmq_writer *w)
{
    return w ? &w->handle.ch.config : NULL;
}

void writer_keep_turns(shmq_writer *w)
{
    w->keeps_turn = true;
}

uint64_t writer_admitted(const shmq_writer *w)
{
    return load_relaxed(&w->handle.ch.shared->writers.admitted);
}

int shmq_writer_fd(shmq_writer *w, int *fd)
{
    return handle_fd(writer_handle(w), fd);
}

int shmq_writer_complete(shmq_writer *w, const char *error)
{
    struct handle *h = writer_handle(w);
    int rc = handle_check(h);
    if (rc == SHMQ_OK)
        rc = channel_complete(&h->ch, error, h->close_wait_ns, NULL);
    return error_context(rc == SHMQ_ETIMEDOUT ? SHMQ_EBUSY : rc, "complete", handle_name(h));
}

static void close_writer(shmq_writer *w, enum participant_state parting)
{
    if (w)
        handle_detach(&w->handle, parting);
    free(w);
}

void shmq_writer_close(shmq_writer *w)
{
    close_writer(w, PARTICIPANT_FINISHED);
}

void shmq_writer_abandon(shmq_writer *w)
{
    close_writer(w, PARTICIPANT_LEFT);
}
