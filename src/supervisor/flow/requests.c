/* Answering requests: see requests.h. A caller that is slow to take its replies delays no other. */
#include "supervisor/flow/requests.h"

#include "os/error.h"
#include "supervisor/state/failure.h"

#define UNSENT_BYTES_MAX ((size_t)64 << 20)
#define RESEND_NS        NS_PER_MS
#define LAST_WAIT_NS     NS_PER_S

/* A reply that its caller has no room for yet. */
struct unsent {
    shmq_request request;
    struct bytes reply;
};

size_t requests_admit(struct stage *stage, shmq_msg *msgs, size_t count)
{
    if (stage->in->is_own)
        return count;
    stage->responder.reader = stage->reader;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!is_request(&msgs[i]) ||
            responder_admit(&stage->responder, &msgs[i], &(shmq_request){0}))
            msgs[kept++] = msgs[i];
    stage->run->report.inputs -= count - kept;
    return kept;
}

static bool has_seen_requests(const struct stage *stage)
{
    return stage->responder.tidy_ns != 0;
}

/* Its index, or the task's count. */
static size_t first_request(const struct task *task)
{
    for (size_t i = 0; has_seen_requests(task->stage) && i < task_lease_count(task); i++)
        if (is_request(&task_leases(task)[i]))
            return i;
    return task->count;
}

size_t requests_run_together(const struct task *task)
{
    return MAX(first_request(task), 1);
}

bool task_has_request(const struct task *task)
{
    return first_request(task) < task->count;
}

bool task_is_request(const struct task *task)
{
    return task_lease_count(task) == 1 && is_request(task_leases(task));
}

bool requests_skip(struct task *task)
{
    if (!task_is_request(task))
        return false;
    shmq_request request = request_from(task_leases(task));
    if (responder_wanted(&task->stage->responder, &request))
        return false;
    task_ack(task);
    return true;
}

/* False if there was no room, and it may wait for some. */
static bool try_reply(struct stage *stage, const struct unsent *unsent, int64_t timeout_ns,
                      bool may_wait)
{
    struct span reply = {unsent->reply.data, unsent->reply.size};
    int rc = responder_reply(&stage->responder, &unsent->request, reply, timeout_ns);
    if (rc == SHMQ_ETIMEDOUT && may_wait)
        return false;
    if (rc != SHMQ_OK && rc != SHMQ_ESTALE && rc != SHMQ_ETOOBIG)
        responder_fail(&stage->responder, &unsent->request, error_cause());
    return true;
}

bool requests_answer(struct task *task)
{
    struct stage *stage = task->stage;
    struct record_buffer *output = &task->output.buffer;
    struct unsent unsent = {.request = request_from(task_leases(task))};
    size_t size = spool_size(&task->output);
    if (size > unsent.request.max_reply_size) {
        responder_refuse_size(&stage->responder, &unsent.request, size);
        task_forget_leases(task);
        return true;
    }
    if (!spool_load(&task->output))
        return run_abort_for_errno(stage->run, "cannot read a job's output back");

    unsent.reply = output->bytes;
    if (!try_reply(stage, &unsent, SHMQ_NOWAIT, stage->unsent_bytes < UNSENT_BYTES_MAX)) {
        if (!bytes_append(&stage->unsent, &unsent, sizeof unsent))
            return run_out_of_memory(stage->run);
        stage->unsent_bytes += unsent.reply.capacity;
        output->bytes = (struct bytes){0};
        run_wake_at(stage->run, stage->run->now_ns + RESEND_NS);
    }
    task_forget_leases(task);
    return true;
}

/* Until until_ns each waits for room, and then fails. With 0, those that find none are kept. */
static void resend(struct stage *stage, int64_t until_ns)
{
    struct unsent *all = (struct unsent *)stage->unsent.data;
    size_t kept = 0;
    for (size_t i = 0; i < stage->unsent.size / sizeof *all; i++) {
        if (try_reply(stage, &all[i], clock_span(clock_now_ns(), until_ns), !until_ns)) {
            stage->unsent_bytes -= all[i].reply.capacity;
            bytes_free(&all[i].reply);
            continue;
        }
        if (stage->run->is_tick)
            shmq_renew(stage->reader, &all[i].request.lease);
        all[kept++] = all[i];
    }
    stage->unsent.size = kept * sizeof *all;
}

void requests_pump(struct stage *stage)
{
    if (!has_seen_requests(stage))
        return;
    responder_tidy(&stage->responder, stage->run->now_ns);
    resend(stage, 0);
    if (stage->unsent.size > 0)
        run_wake_at(stage->run, stage->run->now_ns + RESEND_NS);
}

void requests_close(struct stage *stage)
{
    resend(stage, clock_now_ns() + LAST_WAIT_NS);
    bytes_free(&stage->unsent);
    responder_close(&stage->responder);
}
