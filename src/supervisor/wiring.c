/* Laying a run out as stages and the channels between them, and taking it down again. */
#include "supervisor/wiring.h"

#include "os/error.h"
#include "supervisor/flow/feeder.h"
#include "supervisor/flow/intake.h"
#include "supervisor/flow/requests.h"
#include "supervisor/flow/sender.h"
#include "supervisor/flow/stderr_writer.h"
#include "supervisor/stages/child.h"
#include "supervisor/stages/filter.h"
#include "supervisor/stages/job.h"
#include "supervisor/stages/relay.h"
#include "supervisor/stages/worker.h"

#include <bsd/stdlib.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define MIB ((uint64_t)1 << 20)

/* Of inputs that one stage keeps while later ones work on their results. */
#define RETAINED_BYTES (32 * MIB)

/* Records in flight to one filter: twice what a 4 KiB stdio buffer holds back of the shortest. */
#define FILTER_LEASES 8192

/* How far past the largest input a last filter's answer may go. It is held in memory until whole.
 */
#define ANSWER_SLACK_BYTES (16 * MIB)

/* ---- Layout ---- */

static const struct stage_type *type_of(const shmq_stage *plan)
{
    static const struct stage_type *const types[] = {
        [SHMQ_STAGE_CALLBACK] = &worker_type, [SHMQ_STAGE_WORKER] = &worker_type,
        [SHMQ_STAGE_EACH] = &job_type,        [SHMQ_STAGE_PIPE] = &job_type,
        [SHMQ_STAGE_PROGRAM] = &job_type,     [SHMQ_STAGE_FILTER] = &filter_type,
    };
    return types[plan->kind];
}

static struct wire *add_wire(struct run *run, const char *name, const char *suffix)
{
    struct wire *wire = &run->wires[run->wire_count++];
    snprintf(wire->name, sizeof wire->name, "%s%s", name, suffix ?: "");
    wire->is_own = suffix != NULL;
    wire->phase = wire->is_own ? WIRE_ABSENT : WIRE_OPEN;
    return wire;
}

static struct wire *add_numbered_wire(struct run *run, const char *name, size_t number)
{
    char suffix[24];
    snprintf(suffix, sizeof suffix, ".%zu", number);
    return add_wire(run, name, suffix);
}

static enum record_format output_format_of(const struct stage *stage)
{
    static const enum record_format formats[] = {[SHMQ_OUTPUT_LINE] = FORMAT_LINE,
                                                 [SHMQ_OUTPUT_NUL] = FORMAT_NUL,
                                                 [SHMQ_OUTPUT_LEN32] = FORMAT_LEN32,
                                                 [SHMQ_OUTPUT_RAW] = FORMAT_RAW};
    const shmq_pipeline_options *options = &stage->run->options;
    bool is_last = !stage->out || !stage->out->is_own;
    bool is_printed = !stage->out && !options->on_result;
    /* A relay's messages may hold any byte, and must stay whole unless they are to be printed. */
    if (stage->type == &relay_type && !is_printed)
        return FORMAT_LEN32;
    if (is_last && options->output_format != SHMQ_OUTPUT_DEFAULT)
        return formats[options->output_format];
    if (stage->plan.kind != SHMQ_STAGE_PROGRAM)
        return stage->format;
    return is_printed || stage->format == FORMAT_LEN32 ? FORMAT_RAW : stage->format;
}

static void add_stage(struct run *run, const struct stage_type *type, const shmq_stage *plan,
                      uint32_t number, struct wire *in, struct wire *out)
{
    struct stage *stage = &run->stages[run->stage_count++];
    *stage = (struct stage){.run = run,
                            .type = type,
                            .plan = *plan,
                            .number = number,
                            .in = in,
                            .out = out,
                            .children = run->children + run->child_count,
                            .format = (enum record_format)run->options.format,
                            .reader_fd = -1,
                            .result_limit = RECORD_MAX};
    stage->output_format = output_format_of(stage);
    if (type == &relay_type)
        stage->format = stage->output_format;
    if (plan->kind == SHMQ_STAGE_FILTER)
        stage->result_limit = MIN(run->options.max_size + ANSWER_SLACK_BYTES, RECORD_MAX);
    TAILQ_INIT(&stage->retries);
    TAILQ_INIT(&stage->finished);
    for (uint32_t i = 0; i < plan->workers; i++)
        child_init(&run->children[run->child_count++], stage);
    if (plan->kind == SHMQ_STAGE_PIPE)
        run->retained_limit += 2 * (plan->workers + 1) * plan->block_size;
    if (in)
        in->to = stage;
    if (out)
        out->from = stage;
}

static void lay_out(struct run *run, const struct plans *plans, const char *name)
{
    static const shmq_stage no_processes = {0};
    const shmq_pipeline_options *options = &run->options;
    /* The rate is applied where the supervisor takes messages, so a direct stage gets a relay. */
    bool needs_relay = options->rate > 0 && type_of(&plans->stages[0])->is_direct;
    struct wire *in = options->input_channel ? add_wire(run, options->input_channel, NULL)
                                             : add_wire(run, name, needs_relay ? ".in" : ".0");
    for (size_t i = 0; i < plans->producer_count; i++)
        add_stage(run, &producer_type, &plans->producers[i], 0, NULL, in);
    run->first = &run->stages[run->stage_count];
    if (needs_relay) {
        add_stage(run, &relay_type, &no_processes, 0, in, add_numbered_wire(run, name, 0));
        in = run->first->out;
    }

    for (size_t i = 0; i < plans->stage_count; i++) {
        const struct stage_type *type = type_of(&plans->stages[i]);
        struct wire *out = NULL;
        if (i + 1 == plans->stage_count && options->output_channel)
            out = add_wire(run, options->output_channel, NULL);
        else if (i + 1 < plans->stage_count || type->is_direct)
            out = add_numbered_wire(run, name, i + 1);
        add_stage(run, type, &plans->stages[i], i + 1, in, out);
        in = out;
    }
    if (in && in->is_own)
        add_stage(run, &relay_type, &no_processes, 0, in, NULL);
}

/* ---- Opening ---- */

static int create_channel(struct run *run, struct wire *wire)
{
    const shmq_pipeline_options *options = &run->options;
    uint64_t workers = wire->to->plan.workers;
    shmq_config config = SHMQ_CONFIG_INIT;
    /* The supervisor never waits in a send or a receive, so it cannot keep a rendezvous. */
    config.capacity =
        MAX(options->capacity, !stage_is_direct(wire->from) || !stage_is_direct(wire->to));
    config.max_size = options->max_size;
    config.memory =
        MAX(4 * MAX(config.max_size, MIB), MIN((workers + 2) * config.max_size, 16 * MIB));
    config.max_deliveries =
        run_has(run, SHMQ_PIPELINE_ABORT_ON_ERROR) ? 1 : options->max_deliveries;
    config.max_participants = MIN(256 + 2 * run->child_count, 4096);
    config.spare_slots = wire->to->plan.kind == SHMQ_STAGE_FILTER
                             ? MIN(MAX(workers, 2) * FILTER_LEASES, 8 * FILTER_LEASES)
                             : BATCH + 2 * run->child_count;
    /* Nobody will look for a name that was made up, so a later run may remove what a kill leaves.
     */
    int rc = options->name ? shmq_create(wire->name, &config)
                           : shmq_create_temporary(wire->name, &config, &wire->claim);
    wire->phase = rc == SHMQ_OK ? WIRE_OPEN : WIRE_ABSENT;
    return rc;
}

static int open_ends(struct stage *stage)
{
    shmq_reader_options options = {sizeof options, .lock_wait_ns = WIRE_LOCK_WAIT_NS};
    int rc;
    do
        rc = shmq_reader_open(stage->in->name, &options, &stage->reader);
    while (wire_opens_again(stage->run, &rc));
    if (rc != SHMQ_OK)
        return rc;
    intake_begin(stage);
    if (!stage->in->is_own || stage_is_direct(stage->in->from))
        rc = shmq_reader_fd(stage->reader, &stage->reader_fd);
    if (rc == SHMQ_OK && stage->out)
        rc = sender_open(stage->run, stage->out, &stage->sender);
    if (rc != SHMQ_OK || !stage->out)
        return rc;
    stage->result_limit = shmq_writer_config(stage->sender->writer)->max_size;
    stage->forwards = !stage->in->is_own && !stage->out->is_own &&
                      shmq_can_forward(stage->reader, stage->sender->writer) == SHMQ_OK;
    return SHMQ_OK;
}

static int begin_direct(struct stage *stage)
{
    if (!stage->in->is_own) {
        struct observed_tally before = observer_tally(stage->in->observer, NULL, NULL);
        stage->acked_before = before.acked;
        stage->dead_seen = before.dead;
    }
    /* To count as one of the writers at the end. */
    if (!stage->out->is_own && stage->plan.kind == SHMQ_STAGE_CALLBACK)
        return sender_open(stage->run, stage->out, &stage->sender);
    return SHMQ_OK;
}

static int open_channels(struct run *run)
{
    int rc = SHMQ_OK;
    for (size_t i = 0; i < run->wire_count && rc == SHMQ_OK; i++)
        if (run->wires[i].is_own)
            rc = create_channel(run, &run->wires[i]);
    for (size_t i = 0; i < run->wire_count && rc == SHMQ_OK; i++)
        rc = observer_open(run->wires[i].name, &run->wires[i].observer);
    for (struct stage *s = run->first; s < run->stages + run->stage_count && rc == SHMQ_OK; s++)
        rc = s->type->is_direct ? begin_direct(s) : open_ends(s);
    if (rc == SHMQ_OK && run->first == run->stages && run->wires[0].is_own)
        rc = sender_open(run, &run->wires[0], &run->feeder.sender);
    return rc;
}

int wiring_open(struct run *run, const struct plans *plans)
{
    size_t most = plans->producer_count + plans->stage_count + 2;
    run->stages = calloc(most, sizeof *run->stages);
    run->wires = calloc(most, sizeof *run->wires);
    run->children = calloc(plans->process_count, sizeof *run->children);
    if (!run->stages || !run->wires || !run->children)
        return error_from_errno("cannot start the pipeline");

    char unique[32];
    snprintf(unique, sizeof unique, "run-%d-%06x", getpid(), arc4random_uniform(1 << 24));
    shmq_remove_orphans(0, NULL, NULL);
    run->retained_limit = RETAINED_BYTES;
    lay_out(run, plans, run->options.name ?: unique);
    return open_channels(run);
}

/* ---- Ending ---- */

/* Only what producers sent has to be looked up: the supervisor counts what it moves itself. */
void wiring_count_inputs(struct run *run)
{
    const struct wire *wire = run->first->in;
    if (wire->observer && wire->from)
        run->report.inputs = observer_admitted(wire->observer);
    run->report.expected =
        wire->phase == WIRE_COMPLETED ? run->report.inputs : feeder_expected(run);
}

static void close_stage(struct stage *stage)
{
    const struct run *run = stage->run;
    struct task *task, *next;
    stderr_show_rest(stage);
    LIST_FOREACH_SAFE (task, &stage->tasks, in_stage, next)
        task_free(task);
    requests_close(stage);
    shmq_reader_close(stage->reader);
    sender_close(stage->sender, stage->phase == STAGE_FINISHED && run->verdict == SHMQ_OK);
    bytes_free(&stage->handed);
    bytes_free(&stage->owed);
    free(stage->program);
}

/* No process is left, so whatever the channel holds can be freed, and is counted. */
static void remove_channel(struct run *run, const struct wire *wire)
{
    shmq_drain_options everything = SHMQ_DRAIN_OPTIONS_INIT;
    shmq_drain_report drained = SHMQ_DRAIN_REPORT_INIT;
    everything.flags = SHMQ_DRAIN_ALL;
    if (run_is_aborting(run) && shmq_drain(wire->name, &everything, &drained) == SHMQ_OK)
        run->report.discarded += drained.freed;
    if (wire->observer) {
        struct observed_tally left = observer_tally(wire->observer, NULL, NULL);
        if (wire->to == run->first && stage_is_direct(wire->to))
            run->report.done = left.acked;
        run->report.in_flight += left.reserved + left.queued + left.leased + left.dead;
    }
    shmq_remove(wire->name, SHMQ_REMOVE_FORCE);
    shmq_claim_close(wire->claim);
}

void wiring_close(struct run *run)
{
    for (size_t i = 0; i < run->child_count; i++) {
        struct child *child = &run->children[i];
        child_close(child);
        bytes_free(&child->dialogue.answers.bytes);
        if (child->words)
            munmap(child->words, sizeof *child->words);
    }
    for (size_t i = 0; i < run->stage_count; i++)
        close_stage(&run->stages[i]);
    sender_close(run->feeder.sender, false);
    if (run->first)
        wiring_count_inputs(run);
    for (size_t i = 0; i < run->wire_count; i++) {
        if (run->wires[i].is_own && run->wires[i].phase != WIRE_ABSENT)
            remove_channel(run, &run->wires[i]);
        observer_close(run->wires[i].observer);
    }

    bytes_free(&run->feeder.buffer.bytes);
    bytes_free(&run->handles);
    bytes_free(&run->free_handles);
    free(run->children);
    free(run->wires);
    free(run->stages);
}
