/* Processes in time namespaces, whose monotonic clocks may be offset. */
#include "field/kinds.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#define HOUR "3600 0"
#define NONE "0 0"

static const struct kind *kind;

struct visit {
    const char *offset; /* seconds and nanoseconds */
    child_body *body;
    const void *argument;
};

static bool make_namespace_for_children(const char *offset)
{
    if (unshare(CLONE_NEWTIME) != 0)
        return false;
    int fd = open("/proc/self/timens_offsets", O_WRONLY | O_CLOEXEC);
    assert_true(dprintf(fd, "monotonic %s\n", offset) > 0);
    close(fd);
    return true;
}

static void run_in_grandchild(const void *argument)
{
    struct visit *visit = (struct visit *)argument;
    if (make_namespace_for_children(visit->offset))
        child_join(child_start(visit->body, visit->argument));
    else
        visit->offset = NULL;
}

/* Run body in a new time namespace. */
static void with_offset(const char *offset, child_body *body, const void *argument)
{
    struct visit *visit = shared_memory(sizeof *visit);
    *visit = (struct visit){offset, body, argument};
    child_join(child_start(run_in_grandchild, visit));
    if (!visit->offset)
        skip_because("only root can make time namespaces, and only since Linux 5.6");
}

static void be_refused(const void *name)
{
    void *handle;
    assert_rc(SHMQ_ENAMESPACE, kind->open(name, &handle));
    assert_contains(shmq_last_error(), "time namespace");
}

static void be_admitted(const void *name)
{
    void *handle = open_of_kind(kind, name);
    kind->use(handle);
    kind->close(handle);
}

static void create(const void *name)
{
    assert_ok(kind->create(name));
}

static void a_process_with_another_offset_is_refused(void **state)
{
    FOR_EACH_KIND (kind) {
        const char *name = new_of_kind(kind);
        with_offset(HOUR, be_refused, name);
        with_offset("-1 0", be_refused, name);
        with_offset("0 1", be_refused, name);

        name = unique_name();
        with_offset(HOUR, create, name);
        be_refused(name);
        with_offset(NONE, be_refused, name);
    }
}

static void separate_namespaces_with_equal_offsets_work_together(void **state)
{
    FOR_EACH_KIND (kind) {
        with_offset(NONE, be_admitted, new_of_kind(kind));
        const char *name = unique_name();
        with_offset(NONE, create, name);
        be_admitted(name);

        name = unique_name();
        with_offset(HOUR, create, name);
        with_offset(HOUR, be_admitted, name);
    }
}

static void prepare_for_children_and_open(const void *name)
{
    if (make_namespace_for_children(HOUR))
        be_admitted(name);
}

static void a_namespace_that_is_only_for_its_children_changes_nothing(void **state)
{
    kind = kinds;
    child_join(child_start(prepare_for_children_and_open, new_of_kind(kind)));
}

static void open_after_main_has_exited(const void *name)
{
    child_exit_main_thread(be_admitted, name);
}

static void the_offset_is_known_without_the_main_thread(void **state)
{
    kind = kinds;
    const char *name = unique_name();
    with_offset(HOUR, create, name);
    with_offset(HOUR, open_after_main_has_exited, name);
}

/* Its bytes 48 to 63 are zeros. Those who share an offset could always use it together. */
static void a_segment_that_records_no_offset_refuses_nobody(void **state)
{
    FOR_EACH_KIND (kind) {
        const char *name = new_of_kind(kind);
        overwrite_word(kind->prefix, name, 56, 0);
        with_offset(HOUR, be_admitted, name);
    }
}

struct sights {
    const char *channel, *bucket;
};

static void inspect(const void *argument)
{
    const struct sights *sights = argument;
    const shmq_status *status = status_of(sights->channel);
    assert_in_range(status->oldest_lease_ns, 0, PATIENCE);
    assert_in_range(status->messages[0].age_ns, 0, PATIENCE);
    shmq_drain_report report =
        drain(sights->channel, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_REQUEUE | SHMQ_DRAIN_DRY_RUN,
                                             .older_than_ns = PATIENCE));
    assert_int_equal(report.revoked, 0);
    assert_int_equal(limiter_status(sights->bucket)->available, 0);
    assert_ok(shmq_remove(sights->channel, SHMQ_REMOVE_FORCE));
}

static void an_operator_with_another_offset_sees_true_ages_and_can_remove(void **state)
{
    struct ends c = open_ends(NULL);
    send_words(c.w, "a");
    take(c.r, "a");
    const char *bucket = new_limiter(LIMITER(.rate = 0.001));
    assert_ok(shmq_limiter_acquire(open_limiter(bucket, NULL), 1, SHMQ_NOWAIT));
    with_offset(HOUR, inspect, &(struct sights){c.name, bucket});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_process_with_another_offset_is_refused),
        TEST(separate_namespaces_with_equal_offsets_work_together),
        TEST(a_namespace_that_is_only_for_its_children_changes_nothing),
        TEST(the_offset_is_known_without_the_main_thread),
        TEST(a_segment_that_records_no_offset_refuses_nobody),
        TEST(an_operator_with_another_offset_sees_true_ages_and_can_remove),
    };
    return RUN_TESTS(tests);
}
