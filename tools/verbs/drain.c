/* shmq-drain: recovers what crashed processes held, and frees or requeues messages on request. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/json.h"
#include "common/messages.h"
#include "common/records.h"
#include "common/signals.h"
#include "verbs/verbs.h"

static bool discard, from_crashed, all, purge_dead, requeue_dead, requeue;
static bool forget_forwards;
static const char *forget_producer;
static bool print, dry_run, as_json;
static uint64_t id, pid;
static int64_t older_than_ns = -1;

/* The library's save callback. Its errno results are positive, unlike the library's own. */
static int print_message(void *context, const shmq_msg *msg, const char *note)
{
    struct record_writer *output = context;

    (void)note;
    if (stop_signal() != 0)
        return EINTR;
    if (msg != NULL)
        return record_put(output, msg->data, msg->size);

    int error = record_flush(output);
    /* A file system may own up to a failed write only now. Pipes and terminals cannot sync. */
    if (error == 0 && fdatasync(output->fd) != 0 && errno != EINVAL && errno != EROFS)
        error = errno;
    return error;
}

struct outcome {
    const char *key; /* in JSON */
    uint64_t count;
    const char *did, *would_do, *noun, *rest;
};

static void print_sentences(FILE *out, const char *name, const struct outcome *outcomes)
{
    bool any = false;

    for (const struct outcome *o = outcomes; o->key != NULL; o++) {
        if (o->count == 0 || o->did == NULL)
            continue;
        fprintf(out, "%s: %s %" PRIu64 " %s%s%s\n", name, dry_run ? o->would_do : o->did, o->count,
                o->noun, plural(o->count), o->rest);
        any = true;
    }
    if (!any)
        fprintf(out, "%s: nothing to do\n", name);
}

static void print_object(FILE *out, const char *name, const struct outcome *outcomes)
{
    json_t *object = must(json_pack("{ss sb}", "name", name, "dry_run", dry_run));

    for (const struct outcome *o = outcomes; o->key != NULL; o++)
        put_count(object, o->key, o->count);
    print_json(out, object);
}

static void print_report(const char *name, const shmq_drain_report *done, uint64_t forwards)
{
    char bytes[48];

    snprintf(bytes, sizeof bytes, " (%s)", size_text(done->freed_bytes).text);
    const struct outcome outcomes[] = {
        {"locks_repaired", done->locks_repaired, "repaired", "would repair", "lock", ""},
        {"crashed", done->crashed, "recovered", "would recover", "crashed participant", ""},
        {"reservations_freed", done->reservations_freed, "freed", "would free", "reservation",
         " of crashed writers"},
        {"requeued", done->requeued, "requeued", "would requeue", "lease", " of crashed readers"},
        {"dead_lettered", done->dead_lettered, "dead-lettered", "would dead-letter", "lease",
         " of crashed readers, at max-deliveries"},
        {"revoked", done->revoked, "took back", "would take back", "lease", " from live readers"},
        {"dead_requeued", done->dead_requeued, "requeued", "would requeue", "dead letter", ""},
        {"freed", done->freed, "freed", "would free", "message", bytes},
        {"freed_bytes", .count = done->freed_bytes},
        {"escaped", done->escaped, "left", "would leave", "printed message",
         " that a live reader took first"},
        {"damaged", done->damaged, all ? "freed" : "found", all ? "would free" : "found",
         "damaged slot", all ? "" : ", which --all frees"},
        {"producers_forgotten", forget_producer != NULL, "forgot", "would forget", "producer", ""},
        {"forwards_forgotten", forwards, "forgot", "would forget", "forwarded input", ""},
        {0},
    };
    (as_json ? print_object : print_sentences)(print ? stderr : stdout, name, outcomes);
}

static int check_usage(void)
{
    bool selects = id != 0 || pid != 0 || older_than_ns >= 0;

    if (requeue && !selects)
        return usage_error("--requeue needs --id, --pid or --older-than to say which leases");
    bool names_dead_letter = (purge_dead || requeue_dead) && !all && pid == 0 && older_than_ns < 0;
    if (selects && !requeue && !names_dead_letter)
        return usage_error("--id, --pid and --older-than select leases for --requeue, and --id "
                           "a dead letter for --requeue-dead or --purge-dead");
    if (refuse_together((const char *[]){"requeue-dead", "purge-dead", NULL}) != EXIT_SUCCESS)
        return EXIT_USAGE;
    return refuse_together((const char *[]){"requeue-dead", "all", NULL});
}

static uint32_t chosen_flags(void)
{
    return (discard ? SHMQ_DRAIN_DISCARD : 0) | (from_crashed ? SHMQ_DRAIN_FROM_CRASHED : 0) |
           (all ? SHMQ_DRAIN_ALL : 0) | (purge_dead ? SHMQ_DRAIN_PURGE_DEAD : 0) |
           (requeue_dead ? SHMQ_DRAIN_REQUEUE_DEAD : 0) | (requeue ? SHMQ_DRAIN_REQUEUE : 0) |
           (dry_run ? SHMQ_DRAIN_DRY_RUN : 0);
}

static bool has_producer(const shmq_status *status, const char *producer)
{
    for (size_t i = 0; i < status->producer_count; i++)
        if (strcmp(status->producers[i].name, producer) == 0)
            return true;
    return false;
}

/* Sets *forwards to how many of those there were, and returns the exit code. */
static int forget(const char *name, uint64_t *forwards)
{
    shmq_status *status;
    int rc = shmq_stat(name, 0, &status);

    if (rc != SHMQ_OK)
        return exit_code_for(rc, name);
    bool is_unknown = forget_producer != NULL && !has_producer(status, forget_producer);
    *forwards = forget_forwards ? status->forwards_remembered : 0;
    shmq_status_free(status);
    if (is_unknown) {
        report("cannot forget \"%s\": \"%s\" has no such producer", forget_producer, name);
        hint("\"shmq-stat %s\" lists its producers", name);
        return EXIT_FAILURE;
    }
    if (forget_producer != NULL && !dry_run)
        rc = shmq_forget_producer(name, forget_producer);
    if (rc == SHMQ_OK && *forwards > 0 && !dry_run)
        rc = shmq_forget_forwards(name, 0);
    return exit_code_for(rc, name);
}

static int run_drain(const struct operands *operands)
{
    const char *name = operands->values[0];
    struct record_writer output = {.fd = STDOUT_FILENO, .format = chosen_format()};
    shmq_drain_report done = SHMQ_DRAIN_REPORT_INIT;
    shmq_drain_options request = {
        .struct_size = sizeof request,
        .flags = chosen_flags(),
        .id = id,
        .pid = (int64_t)pid,
        .older_than_ns = older_than_ns,
        .save = print ? print_message : NULL,
        .context = &output,
    };

    if (check_usage() != EXIT_SUCCESS)
        return EXIT_USAGE;
    catch_stop_signals();

    uint64_t forwards = 0;
    if ((forget_producer != NULL || forget_forwards) && forget(name, &forwards) != EXIT_SUCCESS)
        return EXIT_FAILURE;

    int rc = shmq_drain(name, &request, &done);
    record_writer_free(&output);
    if (rc > 0) {
        int status = exit_code_for_stdout(rc);

        if (rc != EPIPE)
            report("nothing in \"%s\" was freed", name);
        return status;
    }
    if (rc == SHMQ_OK)
        print_report(name, &done, forwards);
    if (rc == SHMQ_OK && id != 0 && !requeue && done.freed + done.dead_requeued == 0) {
        report("message %" PRIu64 " is not a dead letter of \"%s\"", id, name);
        hint("\"shmq-peek %s --dead --json\" lists them", name);
        return EXIT_FAILURE;
    }
    return exit_code_for(rc, name);
}

static const struct verb_option freeing[] = {
    {"discard", NULL, "crashed readers' leases, even if they are already requeued", set_flag,
     .target = &discard},
    {"from-crashed", NULL, "the queued messages that crashed writers sent", set_flag,
     .target = &from_crashed},
    {"purge-dead", NULL, "the dead letters", set_flag, .target = &purge_dead},
    {"all", NULL, "all that no live process holds", set_flag, .target = &all},
    {0},
};

static const struct verb_option requeuing[] = {
    {"requeue-dead", NULL, "the dead letters, whose deliveries start again", set_flag,
     .target = &requeue_dead},
    {"requeue", NULL, "live readers' leases that match all that is given of the next three",
     set_flag, .target = &requeue},
    {"id", "ID", "the lease on this message; or this one dead letter, to requeue or to purge",
     set_number, &id, .min = 1},
    {"pid", "PID", "the leases of this process", set_number, &pid, .min = 1, .max = INT32_MAX},
    {"older-than", "TIME", "leases held for longer than this", set_time, .target = &older_than_ns},
    {0},
};

static const struct verb_option forgetting[] = {
    {"forget-producer", "PRODUCER", "this producer's count, so that it starts again from 0",
     set_text, .target = &forget_producer},
    {"forget-forwards", NULL,
     "which inputs have had their results sent here; one that is still in its channel may then be "
     "forwarded twice",
     set_flag, .target = &forget_forwards},
    {0},
};

static const struct verb_option reporting[] = {
    {"dry-run", NULL, "change nothing, and say what would be done", set_flag, .target = &dry_run},
    {"json", NULL, "give the summary as JSON", set_flag, .target = &as_json},
    {"print", NULL, "write each payload to stdout before it is freed, and the summary to stderr",
     set_flag, .target = &print},
    {0},
};

const struct verb drain_verb = {
    .name = "drain",
    .summary = "recover from crashes, and free or requeue messages",
    .usage = "NAME",
    .description =
        "Repair the channel's locks, free crashed writers' reservations and requeue crashed "
        "readers' leases. That loses nothing; only the options that free messages do, and --print "
        "saves those first. It is safe under traffic, and safe to kill.",
    .example = "shmq-drain jobs\n"
               "shmq-drain jobs --purge-dead --print > failed.txt\n"
               "shmq-drain jobs --requeue --older-than 10m",
    .groups = {{"What to free", freeing},
               {"What to queue again", requeuing},
               {"What to forget", forgetting},
               {"Output", reporting},
               {NULL, record_options}},
    .min_operands = 1,
    .max_operands = 1,
    .run = run_drain,
};
