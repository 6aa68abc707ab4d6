/* The sentence behind shmq_last_error(). Each call returns the code that it explains. */
#ifndef SHMQ_OS_ERROR_H
#define SHMQ_OS_ERROR_H

#include <errno.h>
#include <shmq/shmq.h>

enum {
    CAUSE_BYTES = 768,
};

/* These two are macros so that compilers and analysers can see that the result is a failure. */

/* error_set(code, format, ...): state the cause, and return code. */
#define error_set(code, ...) (error_state(__VA_ARGS__), error_code(code))

/* State what failed, add errno's text, and return the nearest SHMQ_E* code. Keeps errno. */
#define error_from_errno(...) (error_state_errno(__VA_ARGS__), error_code_for_errno(errno))

__attribute__((cold, format(printf, 1, 2))) void error_state(const char *format, ...);
__attribute__((cold, format(printf, 1, 2))) void error_state_errno(const char *format, ...);

static inline int error_code(int code)
{
    return code;
}

static inline int error_code_for_errno(int number)
{
    switch (number) {
    case EACCES:
    case EPERM:
    case EROFS:
        return SHMQ_EACCES;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return SHMQ_ENOSPC;
    default:
        return SHMQ_ESYSTEM;
    }
}

/* Put `cannot ACTION "NAME": ` before the cause already stated. */
__attribute__((cold)) void error_prefix(const char *action, const char *name);

/* How a public call returns: rc, with a failure's cause given its action and object. */
static inline int error_context(int rc, const char *action, const char *name)
{
    if (rc < 0)
        error_prefix(action, name);
    return rc;
}

/* The latest sentence, without its prefix. */
const char *error_cause(void);

__attribute__((cold)) void error_replace_prefix(const char *action, const char *name);

/* error_context() for a call that is made of public calls, whose actions its caller never took. */
static inline int error_new_context(int rc, const char *action, const char *name)
{
    if (rc < 0)
        error_replace_prefix(action, name);
    return rc;
}

#endif
