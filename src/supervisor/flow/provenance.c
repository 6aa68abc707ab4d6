/*
 * Tracing messages back to the inputs that they were made from.
 *
 * A result's tag names the record that it came from: a task's handle, and an index. That record
 * counts its results that later stages have yet to finish, plus one until all have been sent. When
 * the count reaches zero the record is finished too, and lets go of its own origin. So an input is
 * kept for exactly as long as anything made from it may fail, and is logged only once all is out.
 *
 * The results of a block cannot be told apart, so its first record stands for all of them.
 * Tags come back through shared memory, so one that names no live record means "no origin".
 */
#include "supervisor/flow/provenance.h"

#include "supervisor/state/failure.h"

#include <stdlib.h>

/* Records [first, end) of a task, which share their results. */
struct unit {
    struct task *task;
    size_t first, end;
};

/* A message that was sent to a direct stage. */
struct handed {
    uint64_t id;
    uint64_t tag;
    bool is_there; /* during a sweep */
};

static bool is_block(const struct task *task)
{
    return task->stage->type->runs_jobs;
}

static struct unit unit_at(struct task *task, size_t index)
{
    return (struct unit){task, index, is_block(task) ? task->count : index + 1};
}

static struct task **handle_table(const struct run *run)
{
    return (struct task **)run->handles.data;
}

static bool find_origin(const struct stage *source, uint64_t tag, struct unit *unit)
{
    size_t handle = tag >> 32, index = (uint32_t)tag;
    if (!source || handle == 0 || handle > source->run->handles.size / sizeof(struct task *))
        return false;
    struct task *task = handle_table(source->run)[handle - 1];
    if (!task || task->stage != source || index >= task->count ||
        task_records(task)[index].references == 0)
        return false;
    *unit = unit_at(task, index);
    return true;
}

/* Room to free a handle is made when it is first given out. */
static bool give_handle(struct task *task)
{
    struct run *run = task->stage->run;
    struct bytes *spare = &run->free_handles;
    if (spare->size > 0) {
        spare->size -= sizeof task->handle;
        memcpy(&task->handle, spare->data + spare->size, sizeof task->handle);
        handle_table(run)[task->handle - 1] = task;
    } else if (bytes_append(&run->handles, &task, sizeof(struct task *)) &&
               bytes_reserve(spare, run->handles.size)) {
        task->handle = run->handles.size / sizeof(struct task *);
    } else {
        return run_out_of_memory(run);
    }
    task->unfinished = is_block(task) ? 1 : task->count;
    for (size_t i = 0; i < task->unfinished; i++)
        task_records(task)[i].references = 1;
    return true;
}

static void drop_task(struct task *task)
{
    struct run *run = task->stage->run;
    if (task->handle) {
        handle_table(run)[task->handle - 1] = NULL;
        bytes_append(&run->free_handles, &task->handle, sizeof task->handle);
    }
    task->stage->retained_bytes -= task->weight;
    run->moved = true;
    task_free(task);
}

uint64_t provenance_tag(struct task *task, size_t result)
{
    size_t index = is_block(task) ? 0 : result;
    struct task_record *record = &task_records(task)[index];
    if (!task->stage->out->is_own)
        return stage_source(task->stage) ? 0 : record->origin;
    if (!task->handle && !give_handle(task))
        return 0;
    record->references++;
    return (uint64_t)task->handle << 32 | index;
}

static void release(struct unit unit);

static void finish_unit(struct unit unit)
{
    struct stage *stage = unit.task->stage;
    struct run *run = stage->run;
    const struct stage *source = stage_source(stage);
    for (size_t i = unit.first; i < unit.end; i++) {
        const struct task_record *record = &task_records(unit.task)[i];
        struct unit origin;
        if (find_origin(source, record->origin, &origin)) {
            release(origin);
        } else if (stage == run->first && !record->failed) {
            run->report.done++;
            if (run->joblog.fd >= 0 && !joblog_add(&run->joblog, task_payload(unit.task, i)))
                run_out_of_memory(run);
        }
    }
}

static void release(struct unit unit)
{
    if (--task_records(unit.task)[unit.first].references > 0)
        return;
    finish_unit(unit);
    if (--unit.task->unfinished == 0)
        drop_task(unit.task);
}

void provenance_retire(struct task *task)
{
    if (!task->handle) {
        finish_unit((struct unit){task, 0, task->count});
        drop_task(task);
        return;
    }
    spool_clear(&task->output);
    task->weight = task_weigh(task);
    task->stage->retained_bytes += task->weight;

    size_t units = task->unfinished++; /* so that the task outlasts the loop */
    for (size_t i = 0; i < units; i++)
        release(unit_at(task, i));
    if (--task->unfinished == 0)
        drop_task(task);
}

static void blame(struct unit unit)
{
    const struct stage *stage = unit.task->stage;
    struct task_record *records = task_records(unit.task);
    for (size_t i = unit.first; i < unit.end && !records[i].failed; i++) {
        struct unit origin;
        records[i].failed = true;
        if (find_origin(stage_source(stage), records[i].origin, &origin))
            blame(origin);
        else
            run_note_failed_input(stage->run, task_payload(unit.task, i));
    }
}

void provenance_blame(struct task *task)
{
    blame((struct unit){task, 0, task->count});
}

/* ---- A direct stage acks unseen, so what it was sent is compared with what is left ---- */

void provenance_hand_over(struct stage *stage, const shmq_item *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct handed handed = {items[i].id, items[i].tag, false};
        if (!bytes_append(&stage->handed, &handed, sizeof handed))
            run_out_of_memory(stage->run);
    }
}

static int compare_ids(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static struct handed *find_handed(const struct stage *source, uint64_t id)
{
    if (!source || source->handed.size == 0)
        return NULL;
    return bsearch(&id, source->handed.data, source->handed.size / sizeof(struct handed),
                   sizeof(struct handed), compare_ids);
}

void provenance_blame_handed(struct stage *direct, const shmq_msg *msg)
{
    const struct stage *source = stage_source(direct);
    const struct handed *handed = find_handed(source, msg->id);
    struct unit origin;
    if (handed && find_origin(source, handed->tag, &origin))
        blame(origin);
    else
        run_note_failed_input(direct->run, (struct span){msg->data, msg->size});
}

static void mark_handed(void *source, const struct observed_message *message)
{
    struct handed *handed = find_handed(source, message->id);
    if (handed)
        handed->is_there = true;
}

void provenance_sweep_handed(struct stage *stage)
{
    struct handed *handed = (struct handed *)stage->handed.data;
    size_t kept = 0;
    if (stage->handed.size > 0)
        observer_tally(stage->out->observer, mark_handed, stage);
    for (size_t i = 0; i < stage->handed.size / sizeof *handed; i++) {
        struct unit origin;
        if (handed[i].is_there)
            handed[kept++] = (struct handed){handed[i].id, handed[i].tag, false};
        else if (find_origin(stage, handed[i].tag, &origin))
            release(origin);
    }
    stage->handed.size = kept * sizeof *handed;
}
