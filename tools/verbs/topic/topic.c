/* shmq-topic: finds the action, checks that the options suit it, and does all but publishing. */
#include "verbs/topic/topic.h"

#include <stdlib.h>
#include <string.h>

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

int exit_code_for_topic(int rc, const char *name)
{
    int status = exit_code_for(rc, NULL);

    if (rc == SHMQ_ETIMEDOUT || rc == SHMQ_EBUSY)
        hint("\"shmq-stat --kind topic %s\" lists its subscriptions", name);
    return status;
}

static shmq_topic_config topic_config(void)
{
    shmq_config channel = settings_config();

    return (shmq_topic_config){sizeof(shmq_topic_config), channel.flags & SHMQ_CONTAINERS,
                               channel.mode, channel.group,
                               .max_subscriptions = (uint32_t)max_subscriptions};
}

static int create_topic(const char *name)
{
    shmq_topic_config config = topic_config();
    int rc = shmq_topic_create(name, &config);

    return rc == SHMQ_EEXIST && if_missing ? EXIT_SUCCESS : exit_code_for(rc, NULL);
}

static int remove_topic(const char *name)
{
    int rc = shmq_topic_remove(name, force ? SHMQ_REMOVE_FORCE : 0);
    int status = rc == SHMQ_ENOENT && force ? EXIT_SUCCESS : exit_code_for(rc, NULL);

    if (rc == SHMQ_EBUSY || rc == SHMQ_ECORRUPT || rc == SHMQ_EVERSION)
        hint("--force removes it all the same");
    return status;
}

static int subscribe(shmq_topic *topic, const char *name, char **channel)
{
    shmq_config config = settings_config();
    shmq_subscribe_options how = {sizeof how, (shmq_slow_policy)slow,
                                  .create = create ? &config : NULL};
    int rc = shmq_subscribe(topic, *channel, &how);
    int status = exit_code_for_topic(rc, name);

    if (rc == SHMQ_ENOENT)
        hint("--create makes the channel");
    return status;
}

static int unsubscribe(shmq_topic *topic, const char *name, char **channel)
{
    return exit_code_for_topic(shmq_unsubscribe(topic, *channel), name);
}

static int complete(shmq_topic *topic, const char *name, char **nothing)
{
    (void)nothing;
    return exit_code_for_topic(shmq_topic_complete(topic, error), name);
}

struct action {
    const char *name;
    int min_operands, max_operands; /* after the topic */
    const char *options;            /* those that it takes, with a space on each side of each */
    int (*by_name)(const char *name);
    int (*by_handle)(shmq_topic *topic, const char *name, char **operands);
};

#define SHARING " mode group containers "

static const struct action actions[] = {
    {"create", 0, 0, " if-missing max-subscriptions" SHARING, .by_name = create_topic},
    {"subscribe", 1, 1,
     " create wait slow capacity max-size memory full max-deliveries lease single-reader "
     "spare-slots max-participants" SHARING,
     .by_handle = subscribe},
    {"unsubscribe", 1, 1, "", .by_handle = unsubscribe},
    {"publish", 0, ANY_NUMBER, " create wait file timeout complete json null format" SHARING,
     .by_handle = run_publish},
    {"complete", 0, 0, " error ", .by_handle = complete},
    {"rm", 0, 0, " force ", .by_name = remove_topic},
    {0},
};

static bool takes(const struct action *action, const char *option)
{
    for (const char *at = action->options; (at = strstr(at, option)) != NULL; at++)
        if (at[-1] == ' ' && at[strlen(option)] == ' ')
            return true;
    return false;
}

static int check_usage(const struct action *action, const struct operands *operands)
{
    const char *setting = first_option_given(settings_options);
    int count = operands->count - 2;

    if (count < action->min_operands)
        return usage_error("too few arguments: expected %s TOPIC CHANNEL", action->name);
    if (count > action->max_operands)
        return usage_error("unexpected argument \"%s\"",
                           operands->values[2 + action->max_operands]);
    for (const struct option_group *group = topic_verb.groups; group->options != NULL; group++)
        for (const struct verb_option *option = group->options; option->name != NULL; option++)
            if (option_given(option->name) && !takes(action, option->name))
                return usage_error("--%s is no option of %s", option->name, action->name);
    if (setting != NULL && action->by_handle != NULL && !create)
        return usage_error("--%s is a setting for something new, so it needs --create", setting);
    if (count > 0 && option_given("file"))
        return usage_error("--file and MESSAGE arguments cannot be used together");
    return EXIT_SUCCESS;
}

static int run_with_handle(const struct action *action, const char *name, char **operands)
{
    shmq_topic_config config = topic_config();
    shmq_topic_options opening = {sizeof opening, .create = create ? &config : NULL,
                                  .wait_ns = wait_ns, .cancel = catch_stop_signals()};
    shmq_topic *topic;
    int rc = shmq_topic_open(name, &opening, &topic);
    int status = exit_code_for(rc, NULL);

    if (rc == SHMQ_ENOENT)
        hint("\"shmq-topic create %s\" makes it, and \"shmq-stat\" lists the topics", name);
    if (rc != SHMQ_OK)
        return status;
    status = action->by_handle(topic, name, operands);
    shmq_topic_close(topic);
    return status;
}

static int run_topic(const struct operands *operands)
{
    const struct action *action = actions;

    while (action->name != NULL && strcmp(action->name, operands->values[0]) != 0)
        action++;
    if (action->name == NULL)
        return usage_error("unknown action \"%s\"", operands->values[0]);
    if (operands->count < 2)
        return usage_error("too few arguments: expected %s TOPIC", action->name);
    if (check_usage(action, operands) != EXIT_SUCCESS)
        return EXIT_USAGE;
    if (action->by_name != NULL)
        return action->by_name(operands->values[1]);
    return run_with_handle(action, operands->values[1], operands->values + 2);
}

const struct verb topic_verb = {
    .name = "topic",
    .summary = "publish each message to many channels",
    .usage = "create TOPIC\n"
             "subscribe TOPIC CHANNEL\n"
             "unsubscribe TOPIC CHANNEL\n"
             "publish TOPIC [MESSAGE...]\n"
             "complete TOPIC\n"
             "rm TOPIC",
    .description =
        "A topic is a list of channels, and each gets a copy of what is published after it has "
        "subscribed. Read them as any other. When one is full, its --slow policy has the publisher "
        "wait, leave that event out, or end the subscription with an error that its readers see.\n"
        "publish sends each MESSAGE or, with none, each record of stdin, and says on stderr what "
        "became of them. complete completes every subscribed channel; so does rm, with an error, "
        "if the topic was still open. unsubscribe leaves the channel open.",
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
