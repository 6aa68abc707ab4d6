/* What every C test needs: cmocka, result checks, waits, and clean-up that survives a failure. */
#ifndef SHMQ_TESTS_FIXTURE_H
#define SHMQ_TESTS_FIXTURE_H

#include <setjmp.h>
#include <shmq/shmq.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Longer than any healthy wait on a loaded machine. Only a failing test waits this long. */
#define PATIENCE SHMQ_MS(20000)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* List tests with TEST(), and return RUN_TESTS(). $SHMQ_TEST_FILTER picks tests by a pattern. */
#define TEST(function)   cmocka_unit_test_teardown(function, fixture_teardown)
#define RUN_TESTS(tests) cmocka_run_group_tests(tests, fixture_start(), NULL)

CMFixtureFunction fixture_start(void);
int fixture_teardown(void **state);

/* A failure shows both codes and shmq_last_error(). */
#define assert_rc(expected, call) check_rc(expected, call, #call, __FILE__, __LINE__)
#define assert_ok(call)           assert_rc(SHMQ_OK, call)
void check_rc(int expected, int actual, const char *call, const char *file, int line);

#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)
void check_contains(const char *text, const char *part, const char *file, int line);

#define skip_because(reason) (print_message("skipped: %s\n", reason), skip())

/* qemu-user, for which $SHMQ_EMULATED is set, lacks some of what the kernel does at a death or
 * fork. */
#define skip_if_emulated(lack)                                                                     \
    (setting("SHMQ_EMULATED", 0) ? skip_because("qemu-user has no " lack) : (void)0)

/* Poll until the condition holds, and fail after PATIENCE. */
#define WAIT_UNTIL(condition)                                                                      \
    for (int64_t since_ns_ = now_ns(); !(condition);)                                              \
    keep_waiting(since_ns_, #condition, __FILE__, __LINE__)
void keep_waiting(int64_t since_ns, const char *condition, const char *file, int line);

/* CLOCK_MONOTONIC. */
int64_t now_ns(void);

/* Let time pass. Only for tests of time itself: the others use WAIT_UNTIL(). */
void sleep_ns(int64_t duration_ns);

/* Call release(thing) when the test ends, latest first, however it ends. Returns thing. */
void *defer(void (*release)(void *), void *thing);

/* Take back a defer(). */
void undefer(const void *thing);

/* Zeroed memory that lasts until the test ends, and is shared with children started later. */
void *shared_memory(size_t size);

/* An unused name. Segments whose names start with it are removed when the test ends. */
const char *unique_name(void);

/* Set $SHMQ_DIR to a new folder, which is removed with all that it holds when the test ends. */
const char *use_own_directory(void);

/* A number from the environment, or the fallback if the variable is not set. */
uint64_t setting(const char *variable, uint64_t fallback);

#endif
