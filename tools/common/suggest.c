/*
 * Completes a command line from a verb's tables, for the scripts in tools/packaging.
 *
 * The placeholders in its usage and its options say what goes where: NAME, CHANNEL, STREAM, SUB,
 * TOPIC, LIMITER, FILE, CMD and COMMAND are known, and so are choices such as wait|drop.
 */
#include <ctype.h>
#include <shmq/limit.h>
#include <shmq/shmq.h>
#include <shmq/stream.h>
#include <shmq/topic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "common/verb.h"

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

void suggest(const char *typed, const char *word, const char *description)
{
    if (!starts_with(word, typed))
        return;
    if (description != NULL)
        printf("%s\t%s\n", word, description);
    else
        puts(word);
}

static int suggest_name(void *typed, const char *name)
{
    suggest(typed, name, NULL);
    return 0;
}

static void suggest_subscriptions(const char *stream, const char *typed)
{
    shmq_stream_status *status;

    if (shmq_stream_stat(stream, 0, &status) != SHMQ_OK)
        return;
    for (size_t i = 0; i < status->subscription_count; i++)
        if (status->subscriptions[i].name[0] != '\0')
            suggest(typed, status->subscriptions[i].name, NULL);
    shmq_stream_status_free(status);
}

/* word is "--name", "--name=VALUE" or "-x". */
static const struct verb_option *find_option(const struct verb *verb, const char *word)
{
    size_t length = strcspn(word, "=");

    for (int i = 0; i < VERB_GROUPS_MAX && verb->groups[i].options != NULL; i++)
        for (const struct verb_option *o = verb->groups[i].options; o->name != NULL; o++)
            if (word[1] == '-' ? length == 2 + strlen(o->name) && starts_with(word + 2, o->name)
                               : length == 2 && word[1] == o->letter)
                return o;
    return NULL;
}

static void suggest_options(const struct verb *verb, const char *typed)
{
    char word[64];

    for (int i = 0; i < VERB_GROUPS_MAX && verb->groups[i].options != NULL; i++) {
        for (const struct verb_option *o = verb->groups[i].options; o->name != NULL; o++) {
            snprintf(word, sizeof word, "--%s", o->name);
            suggest(typed, word, o->help);
        }
    }
    suggest(typed, "--help", "describe this verb");
    suggest(typed, "--version", "print the version");
}

static void suggest_value(const char *placeholder, const char *typed)
{
    if (strcmp(placeholder, "CHANNEL") == 0) {
        shmq_list(suggest_name, (void *)typed);
    } else if (strcmp(placeholder, "STREAM") == 0) {
        shmq_stream_list(suggest_name, (void *)typed);
    } else if (strcmp(placeholder, "TOPIC") == 0) {
        shmq_topic_list(suggest_name, (void *)typed);
    } else if (strcmp(placeholder, "LIMITER") == 0) {
        shmq_limiter_list(suggest_name, (void *)typed);
    } else if (strcmp(placeholder, "FILE") == 0) {
        puts(":files");
    } else if (strcmp(placeholder, "CMD") == 0) {
        puts(":commands");
    } else if (islower((unsigned char)placeholder[0])) {
        char *choices = must(strdup(placeholder));

        for (char *rest = choices; rest != NULL;) {
            const char *choice = strsep(&rest, "|");

            if (!isupper((unsigned char)choice[0])) /* that would stand for a value */
                suggest(typed, choice, NULL);
        }
        free(choices);
    }
}

/*
 * The placeholder, within form, for the operand that follows operands[0..count). NULL if they do
 * not fit this form or it has no more. form is one line of a usage, and is cut up.
 */
static const char *next_placeholder(char *form, char *const *operands, int count)
{
    bool follows_url = false;

    for (int i = 0; form != NULL; i++) {
        char *word = strsep(&form, " ");
        bool repeats = strstr(word, "...") != NULL;

        word += strspn(word, "[");
        word[strcspn(word, ".]")] = '\0';
        if (word[0] == '-' || strcmp(word, "STAGE") == 0)
            return NULL;
        if (i == count || repeats)
            return follows_url ? "REMOTE" : word; /* a server's STREAM is none of ours */
        follows_url = strcmp(word, "URL") == 0;
        if (islower((unsigned char)word[0]) && strcmp(word, operands[i]) != 0)
            return NULL;
    }
    return NULL;
}

/* Returns whether the verb takes another operand. */
static bool suggest_operand(const struct verb *verb, char *const *operands, int count,
                            const char *typed)
{
    char *usage = must(strdup(verb->usage));
    const char *previous = NULL;

    for (char *rest = usage; rest != NULL;) {
        const char *placeholder = next_placeholder(strsep(&rest, "\n"), operands, count);

        if (placeholder == NULL || (previous != NULL && strcmp(placeholder, previous) == 0))
            continue;
        previous = placeholder;

        bool is_name = strcmp(placeholder, "NAME") == 0;
        suggest_value(is_name ? "CHANNEL" : placeholder, typed);
        if (strcmp(placeholder, "SUB") == 0)
            suggest_subscriptions(operands[count - 1], typed);
        if (is_name && find_option(verb, "--kind") != NULL) {
            suggest_value("TOPIC", typed);
            suggest_value("LIMITER", typed);
            suggest_value("STREAM", typed);
        }
    }

    bool takes_one = previous != NULL;
    free(usage);
    return takes_one;
}

void print_suggestions(const struct verb *verb, int count, char *const *words)
{
    const char *typed = words[count - 1];
    char **operands = must(calloc((size_t)count, sizeof *operands));
    const struct verb_option *option = NULL; /* the one that the next word is the value of */
    int operand_count = 0;
    int dashes = -1;

    for (int i = 0; i < count - 1; i++) {
        if (option != NULL) {
            option = NULL;
        } else if (dashes >= 0 || words[i][0] != '-' || words[i][1] == '\0') {
            operands[operand_count++] = words[i];
        } else if (strcmp(words[i], "--") == 0) {
            dashes = i;
        } else if (strchr(words[i], '=') == NULL) {
            option = find_option(verb, words[i]);
            if (option != NULL && (option->value == NULL || option->value[0] == '['))
                option = NULL;
        }
    }

    if (option != NULL) {
        suggest_value(option->value, typed);
    } else if (dashes >= 0 && (strstr(verb->usage, "-- COMMAND") != NULL ||
                               strstr(verb->usage, "-- PROGRAM") != NULL)) {
        puts(dashes == count - 2 ? ":commands" : ":files");
    } else if (dashes < 0 && starts_with(typed, "--") && strchr(typed, '=') != NULL) {
        option = find_option(verb, typed);
        if (option != NULL && option->value != NULL)
            suggest_value(option->value, strchr(typed, '=') + 1);
    } else if (dashes >= 0) {
        suggest_operand(verb, operands, operand_count, typed);
    } else if (typed[0] == '-' || !suggest_operand(verb, operands, operand_count, typed)) {
        suggest_options(verb, typed);
    }
    free(operands);
}
