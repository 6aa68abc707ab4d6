/* The sentence behind shmq_last_error(). Each call returns the code that it explains. */
#ifndef SHMQ_OS_ERROR_H
#define SHMQ_OS_ERROR_H

/* State the cause, and return code. */
__attribute__((cold, format(printf, 2, 3))) int error_set(int code, const char *format, ...);

/* State what failed, add errno's text, and return the nearest SHMQ_E* code. Keeps errno. */
__attribute__((cold, format(printf, 1, 2))) int error_from_errno(const char *format, ...);

/* Static analysis cannot see into those two, and would follow paths on which they give SHMQ_OK. */
#ifdef __clang_analyzer__
static inline int error_code(int code)
{
    return code < 0 ? code : -1;
}
#define error_set(...)        error_code(error_set(__VA_ARGS__))
#define error_from_errno(...) error_code(error_from_errno(__VA_ARGS__))
#endif

/* Put `cannot ACTION "NAME": ` before the cause already stated. */
__attribute__((cold)) void error_prefix(const char *action, const char *name);

/* How a public call returns: rc, with a failure's cause given its action and object. */
static inline int error_context(int rc, const char *action, const char *name)
{
    if (rc < 0)
        error_prefix(action, name);
    return rc;
}

#endif
