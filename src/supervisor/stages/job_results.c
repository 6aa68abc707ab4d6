/* Making what a job printed ready to be passed on as results. */
#include "supervisor/stages/job_results.h"

#include "supervisor/flow/requests.h"

static bool is_control(char byte, char terminator)
{
    return (unsigned char)byte < ' ' && byte != terminator && (byte < '\a' || byte > '\r') &&
           byte != '\033';
}

/*
 * For a block's output a control byte is proof enough. Text that is made from one record may well
 * have one between its fields, so there it also takes a NUL or a byte that cannot be UTF-8.
 */
static bool looks_binary(const struct task *task, struct span tail, char terminator)
{
    bool has_control = false, is_no_text = task->stage->plan.kind == SHMQ_STAGE_PIPE;
    for (size_t i = 0; i < tail.size; i++) {
        char byte = tail.data[i];
        has_control |= is_control(byte, terminator);
        is_no_text |= (byte == '\0' && terminator != '\0') ||
                      (i > 0 && (byte & 0xc0) == 0x80 && !(tail.data[i - 1] & 0x80));
    }
    return has_control && is_no_text;
}

/* End the last record, so that it does not run into the next job's first. gzip's has no end. */
static bool terminate_output(struct task *task)
{
    const struct stage *stage = task->stage;
    const struct run *run = stage->run;
    bool is_program = stage->plan.kind == SHMQ_STAGE_PROGRAM;
    bool is_told =
        run->options.output_format != SHMQ_OUTPUT_DEFAULT && !(stage->out && stage->out->is_own);
    char terminator = record_terminator(task->output_format);
    struct span tail = spool_tail(&task->output);
    if (!record_has_terminator(task->output_format) || tail.size == 0)
        return true;
    bool is_ended = tail.data[tail.size - 1] == terminator;
    if (!is_told && (is_program || !is_ended) && looks_binary(task, tail, terminator)) {
        if (is_program)
            task->output_format = FORMAT_RAW;
        return true;
    }
    return is_ended || bytes_append(&task->output.buffer.bytes, &terminator, 1);
}

enum record_result job_results_check(struct task *task)
{
    const struct stage *stage = task->stage;
    struct spool *output = &task->output;
    if (task_is_request(task)) /* a reply is not made of records */
        return spool_seal(output) ? RECORD_END : RECORD_MORE;
    if (!terminate_output(task) || !spool_seal(output))
        return RECORD_MORE;
    if (!stage->sender && task->output_format != FORMAT_LEN32)
        return RECORD_END;

    struct span record;
    enum record_result result;
    do
        result = framing_next(&output->buffer, task->output_format, stage->result_limit, &record);
    while (result == RECORD_OK ||
           (result == RECORD_MORE &&
            framing_fill(&output->buffer, output->fd, stage->result_limit) >= 0));
    spool_rewind(output);
    return result;
}
