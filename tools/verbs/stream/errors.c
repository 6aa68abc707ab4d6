/* What shmq-stream says after a failure, and the code that it exits with. */
#include "common/kinds.h"
#include "common/messages.h"
#include "verbs/stream/stream.h"

static bool exists(const char *name)
{
    shmq_stream_status *status = NULL;
    int rc = shmq_stream_stat(name, 0, &status);

    shmq_stream_status_free(status);
    return rc != SHMQ_ENOENT;
}

static void hint_for(int rc, const char *name)
{
    switch (rc) {
    case SHMQ_ENOENT:
        if (exists(name))
            hint("\"shmq-stat --kind stream %s\" lists its subscriptions, and "
                 "\"shmq-stream subscribe\" makes one",
                 name);
        else if (!hint_at_other_kind(name, KIND_STREAM))
            hint("\"shmq-stream create %s\" makes it, and \"shmq-stat\" lists the streams", name);
        break;
    case SHMQ_EBUSY:
    case SHMQ_ETIMEDOUT:
        hint("\"shmq-stat --kind stream %s\" lists its subscriptions and processes", name);
        break;
    case SHMQ_ESTALE:
        hint("the position \"oldest\" is the first message that is kept");
        break;
    case SHMQ_EACCES:
        hint("\"ls -l %s\" shows the owners; --mode and --group let others into a new one",
             shmq_directory());
        break;
    case SHMQ_ECORRUPT:
        hint("\"shmq-stream rm --force %s\" removes it, with all that it holds", name);
        break;
    case SHMQ_ENOSPC:
        hint("lower --memory, or make room: see \"df -h %s\"", shmq_directory());
        break;
    case SHMQ_ENAMESPACE:
        hint_for_namespace("stream", "shmq-stream create");
        break;
    default:
        break;
    }
}

int hint_and_exit_code_for_stream(int rc, const char *name)
{
    hint_for(rc, name);
    return hint_and_exit_code(rc, NULL);
}

int exit_code_for_stream(int rc, const char *name)
{
    int status = exit_code_for(rc, NULL);

    hint_for(rc, name);
    return status;
}
