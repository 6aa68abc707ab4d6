/* The supervisor's own stage, which copies messages as they are. */
#include "supervisor/stages/relay.h"

#include "supervisor/flow/intake.h"
#include "supervisor/flow/settle.h"

static void pump_relay(struct stage *stage)
{
    struct task *task = intake_next(stage, BATCH);
    if (!task)
        return;
    if (bytes_append(&task->output.buffer.bytes, task->input.data, task->input.size))
        settle_success(task);
    else
        run_out_of_memory(stage->run);
}

const struct stage_type relay_type = {.pump = pump_relay};
