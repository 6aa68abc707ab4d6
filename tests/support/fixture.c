/* Result checks, waits, and the clean-up after each test. */
#include "support/fixture.h"

#include "support/child.h"

#include <bsd/stdlib.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

enum {
    NS_PER_SECOND = 1000000000,
    POLL_NS = 200000,
};

struct deferred {
    SLIST_ENTRY(deferred) link;
    void (*release)(void *);
    void *thing;
};

struct mapping {
    void *base;
    size_t size;
};

static SLIST_HEAD(, deferred) deferreds = SLIST_HEAD_INITIALIZER(deferreds);

CMFixtureFunction fixture_start(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    cmocka_set_test_filter(getenv("SHMQ_TEST_FILTER"));
    return NULL;
}

int fixture_teardown(void **state)
{
    (void)state;
    /* Children go first: a stopped one may hold a lock that closing a handle needs. */
    bool children_passed = children_end();
    while (!SLIST_EMPTY(&deferreds)) {
        struct deferred *latest = SLIST_FIRST(&deferreds);
        SLIST_REMOVE_HEAD(&deferreds, link);
        if (latest->thing)
            latest->release(latest->thing);
        free(latest);
    }
    return children_passed ? 0 : -1;
}

void check_rc(int expected, int actual, const char *call, const char *file, int line)
{
    if (actual == expected)
        return;
    print_error("%s\n  gave %d (%s), not %d (%s)\n  last error: %s\n", call, actual,
                shmq_strerror(actual), expected, shmq_strerror(expected), shmq_last_error());
    _fail(file, line);
}

void check_contains(const char *text, const char *part, const char *file, int line)
{
    if (strstr(text, part))
        return;
    print_error("\"%s\" is not in \"%s\"\n", part, text);
    _fail(file, line);
}

void keep_waiting(int64_t since_ns, const char *condition, const char *file, int line)
{
    if (now_ns() - since_ns > PATIENCE) {
        print_error("gave up waiting until %s\n", condition);
        _fail(file, line);
    }
    sleep_ns(POLL_NS);
}

int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

void sleep_ns(int64_t duration_ns)
{
    struct timespec left = {duration_ns / NS_PER_SECOND, duration_ns % NS_PER_SECOND};
    while (duration_ns > 0 && nanosleep(&left, &left) != 0)
        continue;
}

static void *allocate(size_t size)
{
    void *memory = malloc(size);
    if (!memory)
        abort();
    return memory;
}

void *defer(void (*release)(void *), void *thing)
{
    struct deferred *entry = allocate(sizeof *entry);
    *entry = (struct deferred){.release = release, .thing = thing};
    SLIST_INSERT_HEAD(&deferreds, entry, link);
    return thing;
}

void undefer(const void *thing)
{
    struct deferred *entry;
    SLIST_FOREACH (entry, &deferreds, link)
        if (entry->thing == thing)
            entry->thing = NULL;
}

static void unmap(void *thing)
{
    struct mapping *mapping = thing;
    munmap(mapping->base, mapping->size);
    free(mapping);
}

void *shared_memory(size_t size)
{
    void *base =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(base, MAP_FAILED);
    struct mapping *mapping = allocate(sizeof *mapping);
    *mapping = (struct mapping){base, size};
    defer(unmap, mapping);
    return base;
}

static void remove_segments(void *name)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "/dev/shm/shmq*.%s*", (char *)name);
    glob_t found;
    if (glob(pattern, 0, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc; i++)
            remove(found.gl_pathv[i]);
        globfree(&found);
    }
    free(name);
}

const char *unique_name(void)
{
    char *name = allocate(SHMQ_NAME_MAX);
    snprintf(name, SHMQ_NAME_MAX, "test-%d-%08x", getpid(), arc4random());
    return defer(remove_segments, name);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void leave_own_directory(void *path)
{
    unsetenv("SHMQ_DIR");
    nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(path);
}

const char *use_own_directory(void)
{
    char *path = strdup("/dev/shm/own-XXXXXX");
    assert_non_null(mkdtemp(defer(leave_own_directory, path)));
    assert_int_equal(setenv("SHMQ_DIR", path, 1), 0);
    return path;
}

uint64_t setting(const char *variable, uint64_t fallback)
{
    const char *text = getenv(variable);
    if (!text)
        return fallback;
    const char *problem;
    long long value = strtonum(text, 0, LLONG_MAX, &problem);
    if (problem)
        fail_msg("%s=%s is %s", variable, text, problem);
    return (uint64_t)value;
}
