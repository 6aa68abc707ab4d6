/* Other processes, caught in the states that tests need. */
#include "support/peers.h"

#include <stdio.h>
#include <string.h>

struct call {
    const char *name;
    size_t size;
    int rc;
};

const shmq_participant *participant_of(const char *name, pid_t pid)
{
    const shmq_status *status = status_of(name);
    for (size_t i = 0; i < status->participant_count; i++)
        if (status->participants[i].pid == pid)
            return &status->participants[i];
    return NULL;
}

static bool sleeps(pid_t pid)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/task/%d/stat", pid, pid);
    FILE *file = fopen(text, "re");
    assert_non_null(file);
    bool asleep = fgets(text, sizeof text, file) && strstr(text, ") S ");
    fclose(file);
    return asleep;
}

void await_sleep(pid_t pid)
{
    WAIT_UNTIL(sleeps(pid));
}

static pid_t start_blocked(child_body *body, struct call call, shmq_waiting why)
{
    pid_t child = child_start(body, &call);
    const shmq_participant *entry;
    WAIT_UNTIL((entry = participant_of(call.name, child)) && entry->waiting == why);
    await_sleep(child);
    return child;
}

static void receive_once(const void *argument)
{
    const struct call *call = argument;
    shmq_reader *r = open_reader(call->name);
    shmq_msg msg;
    assert_rc(call->rc, shmq_recv(r, &msg, SHMQ_FOREVER));
    if (call->rc == SHMQ_OK)
        assert_ok(shmq_ack(r, &msg));
    close_reader(r);
}

static void send_once(const void *argument)
{
    const struct call *call = argument;
    shmq_writer *w = open_writer(call->name);
    assert_rc(call->rc, send_pattern(w, call->size, call->size, SHMQ_FOREVER));
    close_writer(w);
}

static void flush_once(const void *argument)
{
    const struct call *call = argument;
    shmq_writer *w = open_writer(call->name);
    send_words(w, "flushed");
    assert_rc(call->rc, shmq_flush(w, SHMQ_FOREVER));
    close_writer(w);
}

pid_t blocked_reader(const char *name, shmq_waiting why, int rc)
{
    return start_blocked(receive_once, (struct call){name, 0, rc}, why);
}

pid_t blocked_writer(const char *name, size_t size, shmq_waiting why, int rc)
{
    return start_blocked(send_once, (struct call){name, size, rc}, why);
}

pid_t blocked_flusher(const char *name, int rc)
{
    return start_blocked(flush_once, (struct call){name, 0, rc}, SHMQ_WAITING_ACKS);
}

static void keep_reserving(const void *name)
{
    shmq_writer *w = open_writer(name);
    child_hold();
    for (shmq_buffer buffer;;)
        if (shmq_reserve(w, 1024, &buffer, SHMQ_NOWAIT) == SHMQ_OK)
            shmq_unreserve(w, &buffer);
}

static void keep_releasing(const void *name)
{
    shmq_reader *r = open_reader(name);
    child_hold();
    for (shmq_msg msg;;)
        if (shmq_recv(r, &msg, SHMQ_NOWAIT) == SHMQ_OK)
            shmq_release(r, &msg);
}

static bool stops_with_lock(const char *name, pid_t child)
{
    child_continue(child);
    sleep_ns(100000);
    child_stop(child);
    return participant_of(name, child)->holds_lock;
}

pid_t stopped_with_lock(const char *name, shmq_role role)
{
    child_body *body = role == SHMQ_ROLE_WRITER ? keep_reserving : keep_releasing;
    pid_t child = child_start_holding(body, name);
    WAIT_UNTIL(stops_with_lock(name, child));
    return child;
}
