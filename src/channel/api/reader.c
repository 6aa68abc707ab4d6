/* A reader's handle: opening and closing it. */
#include "channel/api/reader.h"

#include "channel/api/attach.h"
#include "os/options.h"

#include <stdlib.h>

static int open_reader(const char *name, const shmq_reader_options *given, shmq_reader **out)
{
    shmq_reader_options options = SHMQ_READER_OPTIONS_INIT;
    int rc = out ? options_import(&options, sizeof options, given)
                 : error_set(SHMQ_EINVAL, "out is NULL");
    if (rc != SHMQ_OK)
        return rc;
    shmq_reader *r = calloc(1, sizeof *r);
    if (!r)
        return error_from_errno("making a handle");
    struct attachment how = {SHMQ_ROLE_READER,     options.create, options.wait_ns,
                             options.lock_wait_ns, options.cancel, options.spin};
    rc = handle_attach(&r->handle, name, &how);
    if (rc != SHMQ_OK) {
        free(r);
        return rc;
    }
    r->extra_holds = calloc(r->handle.ch.slot_count, sizeof *r->extra_holds);
    if (!r->extra_holds) {
        shmq_reader_close(r);
        errno = ENOMEM;
        return error_from_errno("making a handle");
    }
    *out = r;
    return SHMQ_OK;
}

int shmq_reader_open(const char *name, const shmq_reader_options *options, shmq_reader **out)
{
    return error_context(open_reader(name, options, out), "read", name);
}

const shmq_config *shmq_reader_config(const shmq_reader *r)
{
    return r ? &r->handle.ch.config : NULL;
}

int shmq_reader_fd(shmq_reader *r, int *fd)
{
    return handle_fd(reader_handle(r), fd);
}

void shmq_reader_close(shmq_reader *r)
{
    if (!r)
        return;
    handle_detach(&r->handle, PARTICIPANT_LEFT);
    free(r->extra_holds);
    free(r);
}
