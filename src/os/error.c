/* Error codes' names, and each thread's latest error sentence. */
#include "os/error.h"

#include <bsd/string.h>
#include <errno.h>
#include <shmq/shmq.h>
#include <stdarg.h>
#include <stdio.h>

static _Thread_local char sentence[CAUSE_BYTES + SHMQ_NAME_MAX + 56];

void error_state(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(sentence, sizeof sentence, format, args);
    va_end(args);
}

void error_state_errno(const char *format, ...)
{
    int number = errno;
    char what[CAUSE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);

    error_state("%s: %s", what, strerror(number));
    errno = number;
}

void error_prefix(const char *action, const char *name)
{
    char cause[CAUSE_BYTES];
    strlcpy(cause, sentence, sizeof cause);
    snprintf(sentence, sizeof sentence, "cannot %s \"%.*s\": %s", action, SHMQ_NAME_MAX,
             name ? name : "", cause);
}

const char *error_cause(void)
{
    const char *end = strncmp(sentence, "cannot ", 7) == 0 ? strstr(sentence, "\": ") : NULL;
    return end ? end + 3 : sentence;
}

void error_replace_prefix(const char *action, const char *name)
{
    const char *cause = error_cause();
    memmove(sentence, cause, strlen(cause) + 1);
    error_prefix(action, name);
}

const char *shmq_last_error(void)
{
    return sentence;
}

const char *shmq_strerror(int code)
{
    static const char *const names[] = {
        [-SHMQ_OK] = "success",
        [-SHMQ_ETIMEDOUT] = "timed out",
        [-SHMQ_ECLOSED] = "channel completed",
        [-SHMQ_EFAILED] = "channel failed",
        [-SHMQ_ECANCELED] = "canceled",
        [-SHMQ_ETOOBIG] = "message too big",
        [-SHMQ_ESTALE] = "message no longer held",
        [-SHMQ_EBUSY] = "busy",
        [-SHMQ_EEXIST] = "already exists",
        [-SHMQ_ENOENT] = "no such channel",
        [-SHMQ_EACCES] = "permission denied",
        [-SHMQ_ECORRUPT] = "damaged or foreign segment",
        [-SHMQ_EVERSION] = "incompatible segment format",
        [-SHMQ_EINVAL] = "invalid argument",
        [-SHMQ_ENOSPC] = "no space in shared memory",
        [-SHMQ_EDEADFULL] = "full of dead letters",
        [-SHMQ_ENAMESPACE] = "in use from another PID or time namespace",
        [-SHMQ_EFORKED] = "handle used after fork",
        [-SHMQ_ESYSTEM] = "system error",
    };
    if (code > 0 || code <= -(int)(sizeof names / sizeof *names))
        return "unknown error";
    return names[-code];
}

const char *shmq_version(void)
{
    return SHMQ_VERSION;
}
