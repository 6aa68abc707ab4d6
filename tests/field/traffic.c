/* A numbered stream between two children. */
#include "field/traffic.h"

static size_t size_for(uint64_t tag)
{
    return tag * 37 % 700;
}

struct traffic *new_traffic(const char *name)
{
    static uint64_t streams;
    struct traffic *t = shared_memory(sizeof *t);
    t->name = name;
    t->first_tag = ++streams << 40;
    return t;
}

void traffic_write(const void *traffic)
{
    struct traffic *t = (struct traffic *)traffic;
    shmq_writer *w = open_writer(t->name);
    int rc = SHMQ_OK;
    for (uint64_t tag = t->first_tag; rc == SHMQ_OK && !t->stop; tag++) {
        rc = send_pattern(w, size_for(tag), tag, SHMQ_FOREVER);
        t->sent += rc == SHMQ_OK;
    }
    t->writer_rc = rc == SHMQ_OK ? shmq_writer_complete(w, NULL) : rc;
    close_writer(w);
}

void traffic_read(const void *traffic)
{
    struct traffic *t = (struct traffic *)traffic;
    shmq_reader *r = open_reader(t->name);
    shmq_msg msg;
    int rc;
    while ((rc = shmq_recv(r, &msg, SHMQ_FOREVER)) == SHMQ_OK) {
        assert_int_equal(msg.tag, t->first_tag + t->received);
        assert_int_equal(msg.size, size_for(msg.tag));
        assert_true(has_pattern(msg.data, msg.size, msg.tag));
        assert_ok(shmq_ack(r, &msg));
        t->received++;
    }
    t->reader_rc = rc;
    close_reader(r);
}

void await_progress(const struct traffic *t)
{
    uint64_t goal = t->received + 300;
    WAIT_UNTIL(t->received >= goal);
}

void finish_traffic(struct traffic *t, pid_t writer, pid_t reader)
{
    t->stop = true;
    child_join(writer);
    child_join(reader);
    assert_ok(t->writer_rc);
    assert_rc(SHMQ_ECLOSED, t->reader_rc);
    assert_int_equal(t->received, t->sent);
}
