/* What the tools say on stderr, and the codes they exit with. */
#ifndef TOOLS_MESSAGES_H
#define TOOLS_MESSAGES_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* Beside EXIT_SUCCESS and EXIT_FAILURE. */
enum {
    EXIT_USAGE = 2,
    EXIT_TIMED_OUT = 3,
    EXIT_SIGNAL = 128, /* plus the signal's number */
};

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* The name that starts every message, such as "shmq-send". */
extern const char *program_name;

/* One line each on stderr, escaped for a terminal, so arguments may hold anybody's bytes. */
PRINTF_LIKE void report(const char *format, ...); /* "shmq-send: ..." */
PRINTF_LIKE void hint(const char *format, ...);   /* "hint: ..." */

/* The hint for SHMQ_ENAMESPACE, on a kind of object that the command `creator` makes. */
void hint_for_namespace(const char *noun, const char *creator);

/* Report, point to --help, and return EXIT_USAGE. */
PRINTF_LIKE int usage_error(const char *format, ...);

/*
 * The exit code for rc, which a library call on the channel has just returned. A failure is first
 * reported, with a hint; one that a signal caused is not. With a NULL channel there is no hint.
 */
int exit_code_for(int rc, const char *channel);

/* The same for a failure that the caller has reported in its own words. */
int hint_and_exit_code(int rc, const char *channel);

/* The same for a write to stdout that failed with errno error. A closed pipe is not reported. */
int exit_code_for_stdout(int error);

/* Flush stdio's stdout, and return the exit code for all that was printed to it. */
int finish_stdout(void);

/* Return pointer, or report that memory ran out and exit if it is NULL. */
void *must(void *pointer) __attribute__((returns_nonnull));

/* vasprintf(). The caller frees it. */
__attribute__((format(printf, 1, 0))) char *formatted(const char *format, va_list arguments);

/* A copy of data[0..size) that is safe on one line of a terminal. The caller frees it. */
char *escaped(const void *data, size_t size);

/* Returned by value, so that size_text(n).text can be an argument of printf. */
struct short_text {
    char text[32];
};

struct short_text number_text(uint64_t value);
struct short_text size_text(uint64_t bytes); /* "512B", "1.5M" */
struct short_text time_text(int64_t ns);     /* "250ms", "4.2s", "3m05s", "2h10m" */

/* "s", unless count is 1. */
const char *plural(uint64_t count);
const char *was_or_were(uint64_t count);

#endif
