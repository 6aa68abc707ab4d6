/* Telling the bridge's channel from its restored copies, and a save from a failure. */
#include "bridge/channel.h"

#include <string.h>
#include <unistd.h>

#include "saving/closed.h"

/* A copy has the identity of the original, but none of its processes. */
shmq_status *own_status(uint64_t identity)
{
    shmq_status *status = NULL;

    if (shmq_stat(job.channel, 0, &status) == SHMQ_OK && status->identity == identity)
        for (size_t i = 0; i < status->participant_count; i++)
            if (status->participants[i].pid == getpid())
                return status;
    shmq_status_free(status);
    return NULL;
}

/*
 * The sentence is `ACTION "NAME": HOW IT ENDED: ERROR`. All of ERROR must match, because a worker
 * whose input was saved may quote that when it fails this channel, and that is a real failure.
 */
bool is_closed_by_save(int rc)
{
    const char *at = rc == SHMQ_EFAILED ? strstr(shmq_last_error(), "\": ") : NULL;

    at = at != NULL ? strchr(at + strlen("\": "), ':') : NULL;
    return at != NULL && strcmp(at, ": " CLOSED_BY_SAVE) == 0;
}

enum step step_for_save(void)
{
    report("cannot go on with \"%s\": " CLOSED_BY_SAVE, job.channel);
    hint("start the bridge again once the channel is restored");
    return STEP_FAILED;
}
