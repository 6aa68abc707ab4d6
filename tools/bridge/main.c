/* shmq-bridge's command line, and the channels that it accepts. */
#include <string.h>
#include <unistd.h>

#include "bridge/entry.h"
#include "bridge/list.h"
#include "bridge/tls.h"
#include "common/settings.h"
#include "common/signals.h"

enum {
    SETTINGS_MAX = 32
};

struct job job = {
    .field = "data",
    .grace_ns = SHMQ_MS(10000),
    .max_backlog = 100000,
    .claim_after_ns = SHMQ_MS(30000),
    .pushers = 1,
};

static int origin_place;
static bool is_list;
static struct tls_files tls_files;

/* argv's words, and copies from before their passwords were hidden from ps and from messages. */
static struct {
    char *shown;
    char *original;
} * words;

/* settings_options, but for the name of --group, which here is the consumer group. */
static struct verb_option channel_settings[SETTINGS_MAX];

static const struct verb_option both_options[] = {
    {"list", NULL, "STREAM is a Redis list, whose producers use LPUSH", set_flag,
     .target = &is_list},
    {"field", "NAME", "the entry's field that holds the payload (data)", set_text,
     .target = &job.field},
    {"grace", "TIME", "after SIGTERM, how long what is in flight has to finish (10s)", set_time,
     .target = &job.grace_ns},
    {0},
};

static const struct verb_option tls_options[] = {
    {"cacert", "FILE", "trust the authorities in this PEM file, and not the system's", set_text,
     .target = &tls_files.authorities},
    {"cert", "FILE", "show this certificate, to a Redis that wants one", set_text,
     .target = &tls_files.certificate},
    {"key", "FILE", "its private key, unless that is in the same file", set_text,
     .target = &tls_files.key},
    {0},
};

static const struct verb_option push_options[] = {
    {"max-backlog", "N", "take no messages while STREAM has N entries (100000); 0: no limit",
     set_number, .target = &job.max_backlog},
    {"no-trim", NULL, "keep the entries that every group has acked", set_flag,
     .target = &job.no_trim},
    {0},
};

static const struct verb_option group_options[] = {
    {"group", "GROUP",
     "pull: the consumer group, which is created if it is missing. requeue: "
     "only its dead letters. A list needs none",
     set_text, .target = &job.group},
    {0},
};

static const struct verb_option pull_options[] = {
    {"consumer", "NAME", "this puller's name in the group (HOST:CHANNEL)", set_text,
     .target = &job.consumer},
    {"claim-after", "TIME", "take over entries that a consumer has left idle this long (30s)",
     set_time, &job.claim_after_ns, .min = SHMQ_MS(100)},
    {"pushers", "N", "complete the channel only once N pushed ones have ended (1); 0: never",
     set_number, .target = &job.pushers},
    {"origin", "none|tag|prefix",
     "show workers each message's origin id as its tag, or before its payload and a space (none)",
     set_choice, .target = &origin_place},
    {0},
};

static const char *original_of(const char *word)
{
    size_t i = 0;

    while (words[i].shown != word)
        i++;
    return words[i].original;
}

/* What the first operand chooses. */
struct direction {
    const char *name;
    int url_at, key_at, channel_at; /* among the operands; 0 for none */
    int (*start)(void);
};

static int check_url(const char *url, const struct direction *direction)
{
    const char *problem = address_parse(original_of(url), &job.address);
    const char *tls_option = first_option_given(tls_options);

    if (problem != NULL)
        return usage_error("cannot use the URL, which is the %s argument of %s: %s",
                           direction->url_at == 1 ? "first" : "second", direction->name, problem);
    for (size_t i = 1; words[i].shown != NULL; i++)
        if (words[i].shown != url && strcmp(words[i].shown, words[i].original) != 0)
            return usage_error("only the URL may look like one with a login, not \"%s\"",
                               words[i].shown);
    if (tls_option != NULL && !job.address.wants_tls)
        return usage_error("--%s is for TLS, so the URL must start with rediss://", tls_option);
    if (tls_files.key != NULL && tls_files.certificate == NULL)
        return usage_error("--key needs --cert");
    return EXIT_SUCCESS;
}

static int check_options(const char *direction)
{
    static const struct {
        const struct verb_option *options;
        const char *takers;
    } groups[] = {{push_options, "push"},
                  {pull_options, "pull"},
                  {group_options, "pull and requeue"},
                  {opening_options, "push and pull"},
                  {channel_settings, "push and pull"}};

    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++) {
        const char *given = first_option_given(groups[i].options);

        if (given != NULL && strstr(groups[i].takers, direction) == NULL)
            return usage_error("--%s is for %s", given, groups[i].takers);
    }
    if (is_list && (job.no_trim || option_given("field")))
        return usage_error("--%s is for a stream, not a list", job.no_trim ? "no-trim" : "field");
    if (strcmp(direction, "pull") == 0 && (job.group == NULL || job.group[0] == '\0'))
        return usage_error("pull needs --group GROUP");
    if (job.key[0] == '\0' || (job.consumer != NULL && job.consumer[0] == '\0'))
        return usage_error("the name of the %s is empty", job.key[0] ? "consumer" : "key");
    if (strcmp(direction, "push") == 0 &&
        (strcmp(job.field, ORIGIN_FIELD) == 0 || strcmp(job.field, TAG_FIELD) == 0))
        return usage_error("--field cannot be \"%s\", which push writes too", job.field);
    return EXIT_SUCCESS;
}

static int check_channel(const shmq_config *config, bool pulling)
{
    if (config->full_mode != SHMQ_FULL_WAIT) {
        report("cannot bridge \"%s\": it is a dropping channel (--full %s), so messages could be "
               "lost",
               job.channel, full_mode_name(config->full_mode));
        hint("a bridge needs a channel that was created with --full wait");
        return EXIT_FAILURE;
    }
    if (pulling && config->capacity == 0) {
        report("cannot pull into \"%s\": at capacity 0 it never has room", job.channel);
        hint("with --capacity 1, a puller keeps just one message ahead of the workers");
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

static int start_push(void)
{
    shmq_reader *reader = NULL;
    int status = open_reader(job.channel, catch_stop_signals(), &reader);

    if (status == EXIT_SUCCESS)
        status = check_channel(shmq_reader_config(reader), false);
    if (status == EXIT_SUCCESS)
        status = push(reader);
    shmq_reader_close(reader);
    return status;
}

static char *default_consumer(void)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host - 1);
    return text_of("%s:%s", host, job.channel);
}

/* A puller goes on sending after a signal, so its handle has no cancel token. */
static int start_pull(void)
{
    shmq_writer *writer = NULL;
    char *consumer = default_consumer();
    int status = open_writer(job.channel, NULL, &writer);

    catch_stop_signals();
    if (job.consumer == NULL)
        job.consumer = consumer;
    if (status == EXIT_SUCCESS)
        status = check_channel(shmq_writer_config(writer), true);
    if (status == EXIT_SUCCESS)
        status = pull(writer);
    if (status == EXIT_SUCCESS)
        shmq_writer_close(writer);
    else
        shmq_writer_abandon(writer);
    free(consumer);
    return status;
}

static int start_requeue(void)
{
    catch_stop_signals();
    return requeue();
}

static int run_direction(const struct direction *direction, char **values)
{
    job.channel = direction->channel_at != 0 ? values[direction->channel_at] : NULL;
    job.key = values[direction->key_at];
    job.list = is_list ? job.key : NULL;
    job.stream = text_of("%s%s", job.key, is_list ? ":pending" : "");
    job.pushers_key = text_of("%s:pushers", job.key);
    job.dead_key = text_of("%s:dead", job.key);
    job.origin = (enum origin_place)origin_place;
    if (is_list)
        job.group = LIST_GROUP;

    int status = check_url(values[direction->url_at], direction);
    if (status == EXIT_SUCCESS)
        status = check_options(direction->name);
    if (status == EXIT_SUCCESS && job.address.wants_tls &&
        (job.tls = tls_prepare(&tls_files)) == NULL)
        status = EXIT_FAILURE;
    if (status == EXIT_SUCCESS)
        status = direction->start();
    address_free(&job.address);
    free(job.dead_key);
    free(job.pushers_key);
    free(job.stream);
    return status;
}

static int run(const struct operands *operands)
{
    static const struct direction directions[] = {
        {"push", .channel_at = 1, .url_at = 2, .key_at = 3, .start = start_push},
        {"pull", .url_at = 1, .key_at = 2, .channel_at = 3, .start = start_pull},
        {"requeue", .url_at = 1, .key_at = 2, .start = start_requeue},
    };

    for (size_t i = 0; i < sizeof directions / sizeof *directions; i++) {
        int count = directions[i].channel_at != 0 ? 4 : 3;

        if (strcmp(operands->values[0], directions[i].name) != 0)
            continue;
        if (operands->count != count)
            return usage_error("too %s arguments for %s", operands->count < count ? "few" : "many",
                               directions[i].name);
        return run_direction(&directions[i], operands->values);
    }
    return usage_error("expected requeue, push or pull, not \"%s\"", operands->values[0]);
}

static const struct verb bridge_verb = {
    .name = "bridge",
    .summary = "carry messages to and from a Redis stream or list",
    .usage = "push NAME URL STREAM\n"
             "pull URL STREAM NAME --group GROUP\n"
             "requeue URL STREAM",
    .description =
        "Carry a channel's messages to a Redis stream, or a stream's entries to a channel. With "
        "--list, STREAM is a list. Delivery is at least once: push acks a message when Redis has "
        "confirmed it, and pull acks an entry when a worker has acked it. What fails goes to the "
        "stream STREAM:dead, from which requeue sends it again. Completion crosses too.\n"
        "URL is redis://[USER:PASSWORD@]HOST[:PORT][/DB], the same with rediss:// for TLS, or "
        "unix://[USER:PASSWORD@]PATH[?db=DB]. "
        "The password may come from $" PASSWORD_VARIABLE " instead. It needs Redis 6.2 or later, "
        "and waits for one that is down.",
    .example = "shmq-bridge push jobs redis://queue.example jobs\n"
               "shmq-bridge pull redis://queue.example jobs jobs --group workers --create",
    .groups = {{NULL, both_options},
               {NULL, group_options},
               {"For rediss://", tls_options},
               {"For push", push_options},
               {"For pull", pull_options},
               {"Starting in any order", opening_options},
               {"Settings for --create", channel_settings}},
    .min_operands = 3,
    .max_operands = 4,
    .run = run,
};

int main(int argc, char **argv)
{
    for (size_t i = 0; i + 1 < SETTINGS_MAX && settings_options[i].name != NULL; i++) {
        channel_settings[i] = settings_options[i];
        if (strcmp(channel_settings[i].name, "group") == 0)
            channel_settings[i].name = "file-group";
    }
    words = must(calloc((size_t)argc + 1, sizeof *words));
    for (int i = 1; i < argc; i++) {
        words[i].shown = argv[i];
        words[i].original = must(strdup(argv[i]));
        hide_password(argv[i]);
    }

    int status = verb_main(&bridge_verb, argc, argv);
    for (int i = 1; i < argc; i++)
        free(words[i].original);
    free(words);
    return status;
}
