/* What shmq_save() and shmq_restore() keep that the tools do not show. */
#include "support/channel.h"

#include <shmq/save.h>
#include <sys/mman.h>
#include <unistd.h>

static int save(const char *name)
{
    int file = memfd_create("saved", MFD_CLOEXEC);
    shmq_save_options options = {sizeof options, SHMQ_SAVE_REMOVE, NULL, NULL};
    assert_ok(shmq_save(name, file, &options));
    return file;
}

static int restore(const char *name, int file)
{
    assert_int_equal(lseek(file, 0, SEEK_SET), 0);
    return shmq_restore(name, file, NULL);
}

static struct ends reopen(const char *name, int file)
{
    assert_ok(restore(name, file));
    close(file);
    return (struct ends){name, open_writer(name), open_reader(name)};
}

static void input_that_was_forwarded_is_not_forwarded_again(void **state)
{
    struct ends in = open_ends(NULL), out = open_ends(NULL);
    send_words(in.w, "first a");
    shmq_msg first = take(in.r, "first");
    assert_ok(shmq_ack(in.r, &first));
    /* The input is saved before its forward, and its ack is lost: as in a crash between the two. */
    shmq_msg input = take(in.r, "a");
    int in_file = memfd_create("saved", MFD_CLOEXEC);
    assert_ok(shmq_save(in.name, in_file, NULL));
    drain(in.name, DRAIN_OPTIONS(.flags = SHMQ_DRAIN_REQUEUE, .id = input.id));
    input = take(in.r, "a");
    assert_ok(shmq_forward(in.r, &input, out.w, "A", 1, SHMQ_NOWAIT));
    assert_ok(shmq_unlink(in.name));

    uint64_t identity = shmq_reader_identity(in.r);
    in = reopen(in.name, in_file);
    out = reopen(out.name, save(out.name));
    assert_int_equal(shmq_reader_identity(in.r), identity);
    input = take(in.r, "a");
    send_words(in.w, "b");
    shmq_msg other = take(in.r, "b");
    assert_ok(shmq_forward(in.r, &other, out.w, "B", 1, SHMQ_NOWAIT));
    assert_ok(shmq_forward(in.r, &input, out.w, "A", 1, SHMQ_NOWAIT));
    assert_delivers(out.r, "A B");
    assert_int_equal(status_of(out.name)->forwards_remembered, 0);
}

static void lease_that_a_removing_save_took_cannot_be_acked(void **state)
{
    struct ends e = open_ends(NULL);
    send_words(e.w, "a");
    shmq_msg msg = take(e.r, "a");
    assert_ok(shmq_release(e.r, &msg));
    msg = take(e.r, "a");
    int file = save(e.name);
    assert_rc(SHMQ_ESTALE, shmq_ack(e.r, &msg));
    assert_rc(SHMQ_EFAILED, shmq_send(e.w, "b", 1, SHMQ_NOWAIT));

    msg = take(reopen(e.name, file).r, "a");
    assert_int_equal(msg.deliveries, 3);
    assert_int_equal(shmq_attempt(&msg), 2);
}

static void ticket_from_before_a_restore_has_an_unknown_fate(void **state)
{
    struct ends e = open_ends(NULL);
    shmq_ticket tickets[2];
    for (size_t i = 0; i < COUNT_OF(tickets); i++) {
        shmq_buffer buffer;
        assert_ok(shmq_reserve(e.w, 1, &buffer, PATIENCE));
        *(char *)buffer.data = 'x';
        assert_ok(shmq_commit_tracked(e.w, &buffer, &tickets[i], PATIENCE));
    }
    shmq_msg first = take(e.r, "x");
    assert_ok(shmq_ack(e.r, &first)); /* so the restore moves the second to another slot */
    e = reopen(e.name, save(e.name));
    shmq_outcome outcome;
    assert_ok(shmq_track(e.w, &tickets[1], &outcome));
    assert_int_equal(outcome.fate, SHMQ_FATE_UNKNOWN);
    assert_rc(SHMQ_EINVAL, shmq_purge(e.w, &tickets[1]));
}

static void times_stand_still_in_the_file(void **state)
{
    struct ends e = open_ends(NULL);
    int64_t sent_ns = now_ns();
    assert_ok(shmq_send_with(e.w, "a", 1,
                             SEND_OPTIONS(.delay_ns = 2 * PATIENCE, .ttl_ns = 3 * PATIENCE), 0));
    int file = save(e.name);
    int64_t used_ns = now_ns() - sent_ns;
    sleep_ns(SHMQ_MS(100));
    int64_t restored_ns = now_ns();
    reopen(e.name, file);
    const shmq_message_info *info = status_of(e.name)->messages;
    used_ns += now_ns() - restored_ns;
    assert_in_range(info->delay_ns, 2 * PATIENCE - used_ns, 2 * PATIENCE);
    assert_in_range(info->ttl_ns, 3 * PATIENCE - used_ns, 3 * PATIENCE);
}

static void abort_is_kept(void **state)
{
    struct ends e = open_ends(NULL);
    assert_ok(shmq_abort(e.name, "on fire"));
    int file = save(e.name);
    assert_ok(restore(e.name, file));
    close(file);
    assert_true(status_of(e.name)->aborted);
    assert_string_equal(status_of(e.name)->error, "on fire");
}

static void no_changed_byte_and_no_short_file_is_restored(void **state)
{
    struct ends e = open_ends(CONFIG(.capacity = 2, .max_size = 64, .spare_slots = 1));
    send_words(e.w, "a b");
    int file = save(e.name);
    for (off_t at = lseek(file, 0, SEEK_END) - 1; at >= 0; at--) {
        unsigned char byte;
        assert_int_equal(pread(file, &byte, 1, at), 1);
        assert_int_equal(pwrite(file, &(unsigned char){byte ^ 0x10}, 1, at), 1);
        int rc = restore(e.name, file);
        assert_true(rc == SHMQ_ECORRUPT || rc == SHMQ_EVERSION);
        assert_int_equal(pwrite(file, &byte, 1, at), 1);
    }
    for (off_t size = lseek(file, 0, SEEK_END) - 1; size >= 0; size--) {
        assert_int_equal(ftruncate(file, size), 0);
        assert_rc(SHMQ_ECORRUPT, restore(e.name, file));
    }
    close(file);
    assert_rc(SHMQ_ENOENT, shmq_unlink(e.name));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(input_that_was_forwarded_is_not_forwarded_again),
        TEST(lease_that_a_removing_save_took_cannot_be_acked),
        TEST(ticket_from_before_a_restore_has_an_unknown_fate),
        TEST(times_stand_still_in_the_file),
        TEST(abort_is_kept),
        TEST(no_changed_byte_and_no_short_file_is_restored),
    };
    return RUN_TESTS(tests);
}
