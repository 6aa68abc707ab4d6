/* Handing a task's leases back to their channel, also while a stopped process holds its lock. */
#include "supervisor/flow/hand_back.h"

#include "os/text.h"
#include "supervisor/state/failure.h"

struct owed {
    shmq_msg msg;
    enum hand_back_way way;
    int64_t delay_ns;
    char reason[SHMQ_REASON_MAX + 1];
};

static int settle(struct stage *stage, const struct owed *owed)
{
    shmq_reader *reader = stage->reader;
    if (owed->way == HAND_BACK_DEAD_LETTER && is_request(&owed->msg)) {
        shmq_request request = request_from(&owed->msg);
        return responder_fail(&stage->responder, &request, owed->reason);
    }
    if (owed->way == HAND_BACK_NACK)
        return shmq_nack(reader, &owed->msg, owed->delay_ns, owed->reason);
    if (owed->way == HAND_BACK_DEAD_LETTER)
        return shmq_dead_letter(reader, &owed->msg, owed->reason);
    return shmq_release(reader, &owed->msg);
}

void hand_back_owed(struct stage *stage)
{
    size_t done = 0;
    for (; done < stage->owed.size; done += sizeof(struct owed)) {
        int rc = settle(stage, (const struct owed *)(stage->owed.data + done));
        if (rc == SHMQ_EBUSY)
            break;
        /* A lease that was lost is another reader's to settle. */
        if (rc != SHMQ_OK && rc != SHMQ_ESTALE)
            run_abort_for_call(stage->run, rc);
    }
    bytes_drop_front(&stage->owed, done);
}

void hand_back(struct task *task, enum hand_back_way way, int64_t delay_ns, const char *reason)
{
    struct stage *stage = task->stage;
    bool is_locked = stage->owed.size > 0;
    struct owed owed = {.way = way, .delay_ns = delay_ns};
    copy_text_whole(owed.reason, reason, sizeof owed.reason);
    for (size_t i = 0; i < task_lease_count(task); i++) {
        owed.msg = task_leases(task)[i];
        if (!bytes_append(&stage->owed, &owed, sizeof owed))
            run_out_of_memory(stage->run);
    }
    task_forget_leases(task);
    if (!is_locked)
        hand_back_owed(stage);
}
