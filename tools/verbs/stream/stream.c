/* shmq-stream: the options, and which of them each action takes. */
#include "verbs/stream/stream.h"

#include <stdlib.h>
#include <string.h>

#include "common/actions.h"
#include "common/kinds.h"
#include "common/messages.h"
#include "common/records.h"
#include "common/settings.h"
#include "common/values.h"
#include "verbs/verbs.h"

struct stream_request request = {
    .config = SHMQ_STREAM_CONFIG_INIT,
    .subscription = SHMQ_STREAM_SUBSCRIBE_OPTIONS_INIT,
    .wait_ns = SHMQ_NOWAIT,
    .timeout_ns = SHMQ_FOREVER,
    .standby_ns = SHMQ_NOWAIT,
    .count = UINT64_MAX,
};

const char *parse_position(const char *text, uint64_t *position)
{
    if (strcmp(text, "next") == 0)
        *position = SHMQ_STREAM_NEXT;
    else if (strcmp(text, "oldest") == 0)
        *position = SHMQ_STREAM_OLDEST;
    else if (!parse_number(text, position) || *position == 0)
        return "next, oldest or a message's id, which counts from 1";
    return NULL;
}

static const char *set_position(const struct verb_option *option, const char *text)
{
    return parse_position(text, option->target);
}

static const struct verb_option reading_options[] = {
    {"slow", "block|skip|latest",
     "when it falls behind, writers wait for it, it misses the oldest, or it gets only the newest "
     "(block; with no SUB, skip)",
     set_choice, .target = &request.subscription.slow},
    {"from", "next|oldest|ID", "where a new subscription starts (next)", set_position,
     .target = &request.subscription.from},
    {"count", "N", "recv: take no more than N messages", set_number, &request.count, .letter = 'n'},
    {"standby", "[TIME]", "recv: wait for the subscription's present reader to close or die",
     set_wait, .target = &request.standby_ns},
    {0},
};

static const struct verb_option options[] = {
    {"create", NULL, "send, subscribe, recv: create the stream, and recv's SUB, if missing",
     set_flag, .target = &request.create},
    SPIN_OPTION,
    {"wait", "[TIME]",
     "send, recv: wait for the stream to be created. complete: wait until every blocking "
     "subscription has acked all",
     set_wait, .target = &request.wait_ns},
    {"timeout", "TIME",
     "give up, with exit code 3, after waiting this long for room, a message or the end", set_time,
     .target = &request.timeout_ns},
    {"file", "FILE", "send: send the whole of FILE as one message; - is stdin", set_only_file,
     .target = &request.file},
    {"complete", NULL, "send: complete the stream afterwards, if everything was sent", set_flag,
     .target = &request.complete},
    {"error", "TEXT", "complete: readers get this error in place of the normal end", set_text,
     .target = &request.error},
    {"abort", NULL, "complete: stop every reader and writer now", set_flag,
     .target = &request.abort},
    {"if-missing", NULL, "create: accept a stream that exists, unless a setting given here differs",
     set_flag, .target = &request.if_missing},
    {"force", NULL, "rm: whatever it holds and whoever is attached; pass over a missing one",
     set_flag, &request.force, .letter = 'f'},
    {0},
};

/* The option's min is the flag. */
static const char *add_flag(const struct verb_option *option, const char *text)
{
    (void)text;
    *(uint32_t *)option->target |= (uint32_t)option->min;
    return NULL;
}

static const struct verb_option settings[] = {
    {"memory", "SIZE", "the log's size, allocated now (4 x max-size, at least 4M)", set_size,
     &request.config.memory, .min = 1, .max = 128ULL << 30},
    {"max-size", "SIZE", "the largest message (a quarter of --memory, or 1M)", set_size,
     &request.config.max_size, .min = 1, .max = 1 << 30},
    {"capacity", "N", "the most messages kept (as many as --memory could hold, up to 65536)",
     set_number, &request.config.capacity, .min = 1, .max = 1 << 24},
    {"single-writer", NULL, "refuse a second live writer, so that the first needs no lock",
     add_flag, &request.config.flags, .min = SHMQ_SINGLE_WRITER},
    {"mode", "OCTAL", "file permissions, whatever the umask (0600)", set_mode,
     .target = &request.config.mode},
    {"group", "GROUP", "the group that --mode speaks of (your own)", set_group,
     .target = &request.config.group},
    {"containers", NULL, "let processes of different PID namespaces share it", add_flag,
     &request.config.flags, .min = SHMQ_CONTAINERS},
    {"max-subscriptions", "N", "how many subscriptions it may have (256)", set_number32,
     &request.config.max_subscriptions, .min = 1, .max = 4096},
    {"max-participants", "N", "how many readers and writers may be attached at once (256)",
     set_number32, &request.config.max_participants, .min = 1, .max = 4096},
    {0},
};

int refuse_settings_without_create(void)
{
    const char *setting = first_option_given(settings);

    if (setting != NULL && !request.create)
        return usage_error("--%s is a setting for a new stream, so it needs --create", setting);
    return EXIT_SUCCESS;
}

static int stream_remove(char **names)
{
    return remove_objects(names, KIND_STREAM, request.force);
}

#define SETTINGS                                                                                   \
    " memory max-size capacity single-writer mode group containers max-subscriptions "             \
    "max-participants "
#define TRAFFIC " create wait spin timeout null format" SETTINGS

static const struct action actions[] = {
    {"create", 1, 1, " if-missing" SETTINGS, stream_create},
    {"subscribe", 2, 2, " slow from create" SETTINGS, stream_subscribe},
    {"unsubscribe", 2, 2, "", stream_unsubscribe},
    {"seek", 2, 3, " from ", stream_seek},
    {"send", 1, ANY_NUMBER, " file complete" TRAFFIC, stream_send},
    {"recv", 1, 2, " slow from count standby" TRAFFIC, stream_recv},
    {"complete", 1, 1, " error abort wait timeout ", stream_complete},
    {"rm", 1, ANY_NUMBER, " force ", stream_remove},
    {0},
};

static int run_stream(const struct operands *operands)
{
    return run_action(&stream_verb, actions, operands);
}

const struct verb stream_verb = {
    .name = "stream",
    .summary = "keep one copy of each message for many readers, in order",
    .usage = "create STREAM\n"
             "subscribe STREAM SUB\n"
             "unsubscribe STREAM SUB\n"
             "seek STREAM SUB next|oldest|ID\n"
             "send STREAM [MESSAGE...]\n"
             "recv STREAM [SUB]\n"
             "complete STREAM\n"
             "rm STREAM...",
    .description =
        "A stream is a bounded log in shared memory, which every subscription reads in "
        "the same order. A subscription SUB keeps its place while it has no reader, and has one "
        "reader at a time. A blocking one holds the writers back until it is read or removed.\n"
        "send takes each MESSAGE or, with none, each record of stdin. recv prints each message as "
        "a record until the end, and acks it once stdout has taken all of it. With no SUB it "
        "follows along without holding the writers back. seek moves a subscription that has no "
        "reader. \"shmq-stat STREAM\" shows where each one is.",
    .example = "shmq-stream create ticks --memory 16M\n"
               "shmq-stream subscribe ticks archive\n"
               "seq 100 | shmq-stream send ticks --complete\n"
               "shmq-stream recv ticks archive\n"
               "shmq-stream recv ticks --from 98",
    .groups = {{NULL, options},
               {NULL, record_options},
               {"For subscribe and recv", reading_options},
               {"Settings for a new stream", settings}},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = run_stream,
};
