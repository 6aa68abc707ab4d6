/* A task: neighbouring records of one stage's input, which are run and retried together. */
#include "supervisor/flow/task.h"

#include "supervisor/state/failure.h"

#include <stdio.h>
#include <stdlib.h>

/* A spilled output costs a descriptor, so it counts as this much memory. */
#define SPILL_WEIGHT ((size_t)1 << 20)

struct task *task_create(struct stage *stage)
{
    struct task *task = calloc(1, sizeof *task);
    if (!task) {
        run_out_of_memory(stage->run);
        return NULL;
    }
    task->stage = stage;
    task->output.fd = task->errors.fd = -1;
    task->output_format = stage->output_format;
    LIST_INSERT_HEAD(&stage->tasks, task, in_stage);
    return task;
}

/* A request that is a whole line, as echo makes one, does not get a second newline. */
static struct span record_of(const struct stage *stage, const shmq_msg *msg)
{
    struct span record = {msg->data, msg->size};
    if (!is_request(msg))
        return record;
    record.size -= SHMQ_CALL_OVERHEAD;
    record.size -=
        stage->format == FORMAT_LINE && record.size > 0 && record.data[record.size - 1] == '\n';
    return record;
}

bool task_add(struct task *task, const shmq_msg *msgs, size_t count)
{
    struct stage *stage = task->stage;
    size_t size = count * record_overhead(stage->format);
    for (size_t i = 0; i < count; i++)
        size += record_of(stage, &msgs[i]).size;
    if (!bytes_reserve(&task->input, size) ||
        !bytes_reserve(&task->records, count * sizeof(struct task_record)) ||
        !bytes_append(&task->leases, msgs, count * sizeof *msgs))
        return run_out_of_memory(stage->run);

    struct task_record *records = task_records(task) + task->count;
    for (size_t i = 0; i < count; i++) {
        framing_put(&task->input, stage->format, record_of(stage, &msgs[i]));
        records[i] =
            (struct task_record){.id = msgs[i].id, .origin = msgs[i].tag, .end = task->input.size};
    }
    task->count += count;
    task->records.size += count * sizeof *records;
    stage->held += count;
    stage->held_bytes += size;
    return true;
}

static bool copy_tail(struct bytes *to, const struct bytes *from, size_t offset)
{
    return offset >= from->size || bytes_append(to, from->data + offset, from->size - offset);
}

static void cut(struct bytes *bytes, size_t size)
{
    bytes->size = MIN(bytes->size, size);
    bytes_trim(bytes);
}

struct task *task_split(struct task *task, size_t count)
{
    struct task *rest = task_create(task->stage);
    size_t offset = task_offset(task, count);
    if (!rest || !copy_tail(&rest->input, &task->input, offset) ||
        !copy_tail(&rest->records, &task->records, count * sizeof(struct task_record)) ||
        !copy_tail(&rest->leases, &task->leases, count * sizeof(shmq_msg))) {
        run_out_of_memory(task->stage->run);
        return NULL;
    }
    rest->position = task->position + count;
    rest->count = task->count - count;
    rest->given_ns = task->given_ns;
    rest->runs = task->runs;
    rest->was_tried = task->was_tried;
    rest->is_suspect = task->is_suspect;
    rest->is_annotated = task->is_annotated;
    for (size_t i = 0; i < rest->count; i++)
        task_records(rest)[i].end -= offset;

    task->count = count;
    cut(&task->input, offset);
    cut(&task->records, count * sizeof(struct task_record));
    cut(&task->leases, count * sizeof(shmq_msg));
    return rest;
}

struct span task_payload(const struct task *task, size_t index)
{
    enum record_format format = task->stage->format;
    size_t start = task_offset(task, index);
    return (struct span){task->input.data + start + record_prefix(format),
                         task_offset(task, index + 1) - start - record_overhead(format)};
}

/* A block that ends an input with no last terminator gets none: it may be part of a binary file. */
size_t task_stdin_size(const struct task *task)
{
    const struct stage *stage = task->stage;
    if (stage->plan.kind == SHMQ_STAGE_PROGRAM)
        return 0;
    return task->input.size -
           (stage->plan.kind == SHMQ_STAGE_PIPE && stage == stage->run->first &&
            task_records(task)[task->count - 1].id == stage->run->feeder.unterminated_id);
}

uint32_t task_earlier_attempts(const struct task *task)
{
    return task->leases.size > 0 ? shmq_attempt(task_leases(task)) - 1 : 0;
}

static size_t weigh_spool(const struct spool *spool)
{
    return spool->buffer.bytes.capacity + (spool->fd >= 0 ? SPILL_WEIGHT : 0);
}

size_t task_weigh(const struct task *task)
{
    return sizeof *task + task->records.capacity + task->leases.capacity + task->input.capacity +
           weigh_spool(&task->output) + weigh_spool(&task->errors);
}

void task_annotate(struct task *task, const char *what, pid_t pid)
{
    char note[SHMQ_NOTE_MAX + 1];
    snprintf(note, sizeof note, "%s %d: %s", what, pid, task->stage->plan.command);
    for (size_t i = 0; i < task_lease_count(task); i++)
        if (shmq_annotate(task->stage->reader, &task_leases(task)[i], note) == SHMQ_EBUSY)
            return;
    task->is_annotated = true;
}

bool task_renew(const struct task *task)
{
    bool held = true;
    int rc = SHMQ_OK;
    for (size_t i = 0; i < task_lease_count(task) && rc != SHMQ_EBUSY; i++) {
        rc = shmq_renew(task->stage->reader, &task_leases(task)[i]);
        held = held && rc != SHMQ_ESTALE;
    }
    return held;
}

void task_forget_leases(struct task *task)
{
    struct stage *stage = task->stage;
    size_t count = task_lease_count(task);
    stage->held -= count;
    stage->held_bytes -= task->input.size - task_offset(task, task->count - count);
    stage->run->moved = true;
    bytes_free(&task->leases);
}

void task_ack(struct task *task)
{
    if (task->leases.size == 0)
        return;
    int rc = shmq_ack_batch(task->stage->reader, task_leases(task), task_lease_count(task));
    if (rc != SHMQ_OK && rc != SHMQ_ESTALE) /* a lost lease is for another reader to settle */
        run_abort_for_call(task->stage->run, rc);
    task_forget_leases(task);
}

void task_free(struct task *task)
{
    LIST_REMOVE(task, in_stage);
    bytes_free(&task->records);
    bytes_free(&task->leases);
    bytes_free(&task->input);
    spool_clear(&task->output);
    spool_clear(&task->errors);
    free(task);
}
