/* shmq-topic: the options, and every action but publishing. */
#include "verbs/topic/topic.h"

#include <stdlib.h>

#include "common/actions.h"
#include "common/kinds.h"
#include "common/messages.h"
#include "common/records.h"
#include "common/settings.h"
#include "common/signals.h"
#include "verbs/verbs.h"

static bool create, if_missing, force;
static int64_t wait_ns = SHMQ_NOWAIT;
static uint64_t max_subscriptions;
static int slow;
static const char *error;

static const struct verb_option options[] = {
    {"create", NULL, "subscribe, publish: create the topic, and the channel, if missing", set_flag,
     .target = &create},
    {"wait", "[TIME]", "subscribe, publish: wait for the topic to be created", set_wait,
     .target = &wait_ns},
    {"slow", "block|drop|disconnect",
     "subscribe: what a publisher does when the channel is full (block)", set_choice,
     .target = &slow},
    {"if-missing", NULL, "create: use one that exists as it is", set_flag, .target = &if_missing},
    {"max-subscriptions", "N", "create: how many it may have (256)", set_number, &max_subscriptions,
     .min = 1, .max = 4096},
    {"error", "TEXT", "complete: readers get this error in place of the normal end", set_text,
     .target = &error},
    {"force", NULL, "rm: even while processes have it open; pass over a missing one", set_flag,
     &force, .letter = 'f'},
    {0},
};

static void hint_for(int rc, const char *name)
{
    if (rc == SHMQ_ETIMEDOUT || rc == SHMQ_EBUSY)
        hint("\"shmq-stat --kind topic %s\" lists its subscriptions", name);
}

int exit_code_for_topic(int rc, const char *name)
{
    int status = exit_code_for(rc, NULL);

    hint_for(rc, name);
    return status;
}

int hint_and_exit_code_for_topic(int rc, const char *name)
{
    hint_for(rc, name);
    return hint_and_exit_code(rc, NULL);
}

static shmq_topic_config topic_config(void)
{
    shmq_config channel = settings_config();

    return (shmq_topic_config){sizeof(shmq_topic_config), channel.flags & SHMQ_CONTAINERS,
                               channel.mode, channel.group,
                               .max_subscriptions = (uint32_t)max_subscriptions};
}

static int create_topic(char **name)
{
    shmq_topic_config config = topic_config();
    int rc = shmq_topic_create(*name, &config);

    return rc == SHMQ_EEXIST && if_missing ? EXIT_SUCCESS : exit_code_for(rc, NULL);
}

static int remove_topics(char **names)
{
    return remove_objects(names, KIND_TOPIC, force);
}

int open_topic(const char *name, shmq_topic **out)
{
    shmq_topic_config config = topic_config();
    shmq_topic_options opening = {sizeof opening, .create = create ? &config : NULL,
                                  .wait_ns = wait_ns, .cancel = catch_stop_signals()};
    const char *setting = first_option_given(settings_options);

    if (setting != NULL && !create)
        return usage_error("--%s is a setting for something new, so it needs --create", setting);

    int rc = shmq_topic_open(name, &opening, out);
    int status = exit_code_for(rc, NULL);

    if (rc == SHMQ_ENOENT && !hint_at_other_kind(name, KIND_TOPIC))
        hint("\"shmq-topic create %s\" makes it, and \"shmq-stat\" lists the topics", name);
    return status;
}

static int subscribe(char **operands)
{
    shmq_config config = settings_config();
    shmq_subscribe_options how = {sizeof how, (shmq_slow_policy)slow,
                                  .create = create ? &config : NULL};
    shmq_topic *topic = NULL;
    int status = open_topic(operands[0], &topic);

    if (status != EXIT_SUCCESS)
        return status;

    int rc = shmq_subscribe(topic, operands[1], &how);
    status = exit_code_for_topic(rc, operands[0]);
    if (rc == SHMQ_ENOENT)
        hint("--create makes the channel");
    shmq_topic_close(topic);
    return status;
}

static int unsubscribe(char **operands)
{
    shmq_topic *topic = NULL;
    int status = open_topic(operands[0], &topic);

    if (status != EXIT_SUCCESS)
        return status;
    status = exit_code_for_topic(shmq_unsubscribe(topic, operands[1]), operands[0]);
    shmq_topic_close(topic);
    return status;
}

static int complete(char **operands)
{
    const char *name = operands[0];
    shmq_topic *topic = NULL;
    shmq_topic_status *end;
    int status = open_topic(name, &topic);

    if (status != EXIT_SUCCESS)
        return status;
    status = exit_code_for_topic(shmq_topic_complete(topic, error), name);
    shmq_topic_close(topic);
    if (status == EXIT_SUCCESS && shmq_topic_stat(name, 0, &end) == SHMQ_OK) {
        report_if_error_lost(name, end->error, error);
        shmq_topic_status_free(end);
    }
    return status;
}

#define SHARING " mode group containers "

static const struct action actions[] = {
    {"create", 1, 1, " if-missing max-subscriptions" SHARING, create_topic},
    {"subscribe", 2, 2,
     " create wait slow capacity max-size memory full max-deliveries lease retry-delay max-delayed "
     "single-writer single-reader writers spare-slots max-participants segment-format" SHARING,
     subscribe},
    {"unsubscribe", 2, 2, "", unsubscribe},
    {"publish", 1, ANY_NUMBER, " create wait file timeout complete json null format" SHARING,
     publish_action},
    {"complete", 1, 1, " error ", complete},
    {"rm", 1, ANY_NUMBER, " force ", remove_topics},
    {0},
};

static int run_topic(const struct operands *operands)
{
    return run_action(&topic_verb, actions, operands);
}

const struct verb topic_verb = {
    .name = "topic",
    .summary = "publish each message to many channels",
    .usage = "create TOPIC\n"
             "subscribe TOPIC CHANNEL\n"
             "unsubscribe TOPIC CHANNEL\n"
             "publish TOPIC [MESSAGE...]\n"
             "complete TOPIC\n"
             "rm TOPIC...",
    .description =
        "A topic is a list of channels, and each gets a copy of what is published after it has "
        "subscribed. Read them as any other. When one is full, its --slow policy has the publisher "
        "wait, leave that event out, or end the subscription with an error that its readers see.\n"
        "publish sends each MESSAGE or, with none, each record of stdin, and says on stderr what "
        "became of them. complete completes every subscribed channel; so does rm, with an error, "
        "if the topic was still open. unsubscribe leaves the channel open. A publisher does not "
        "count towards a channel's --writers.",
    .example = "shmq-topic subscribe news archive --create\n"
               "shmq-topic subscribe news screen --create --capacity 16 --slow drop\n"
               "seq 100 | shmq-topic publish news --complete\n"
               "shmq-recv archive",
    .groups = {{NULL, options},
               {"For publish", publish_options},
               {NULL, record_options},
               {"Settings for a new channel; a new topic takes --mode, --group and --containers",
                settings_options}},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = run_topic,
};
