/* Takes the status of some channels, and works out the facts and words that every view uses. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/messages.h"
#include "stat/stat.h"

#define WORD_FOR(words, index)                                                                     \
    ((size_t)(index) < sizeof(words) / sizeof(words)[0] ? (words)[index] : "unknown")

static int add_channel(void *context, const char *name)
{
    struct survey *survey = context;
    struct channel channel = {0};

    channel.rc = shmq_stat(name, survey->flags, &channel.status);
    if (channel.rc == SHMQ_ENOENT && !survey->named)
        return 0; /* removed since it was listed */
    channel.name = must(strdup(name));
    if (channel.rc != SHMQ_OK)
        channel.error = must(strdup(shmq_last_error()));
    survey->channels = must(reallocarray(survey->channels, survey->count + 1, sizeof channel));
    survey->channels[survey->count++] = channel;
    return 0;
}

static bool has_channel(const struct survey *survey, const char *name)
{
    for (size_t i = 0; i < survey->count; i++)
        if (strcmp(survey->channels[i].name, name) == 0)
            return true;
    return false;
}

int take_survey(char **names, unsigned flags, struct survey *out)
{
    *out = (struct survey){.named = *names != NULL, .flags = flags, .taken_ns = now_ns()};
    if (!out->named)
        return exit_code_for(shmq_list(add_channel, out), NULL);
    for (; *names != NULL; names++) {
        if (has_channel(out, *names))
            continue;
        add_channel(out, *names);
        /* Refused here, so that every view may print names as they are. */
        if (out->channels[out->count - 1].rc == SHMQ_EINVAL)
            return exit_code_for(SHMQ_EINVAL, NULL);
    }
    return EXIT_SUCCESS;
}

void free_survey(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        free(survey->channels[i].name);
        free(survey->channels[i].error);
        if (survey->channels[i].status != NULL)
            shmq_status_free(survey->channels[i].status);
    }
    free(survey->channels);
    *survey = (struct survey){0};
}

int report_unreadable(const struct channel *channel)
{
    report("%s", channel->error);
    return hint_and_exit_code(channel->rc, channel->name);
}

int name_width(const struct survey *survey)
{
    size_t width = strlen("NAME");

    for (size_t i = 0; i < survey->count; i++)
        width = MAX(width, strlen(survey->channels[i].name));
    return (int)width;
}

uint64_t count_alive(const shmq_status *status, shmq_role role)
{
    uint64_t count = 0;

    for (size_t i = 0; i < status->participant_count; i++)
        count += status->participants[i].alive && status->participants[i].role == role;
    return count;
}

uint64_t count_crashed(const shmq_status *status)
{
    uint64_t count = 0;

    for (size_t i = 0; i < status->participant_count; i++)
        count += !status->participants[i].alive;
    return count;
}

uint64_t count_blocked_writers(const shmq_status *status)
{
    uint64_t count = 0;

    for (size_t i = 0; i < status->participant_count; i++) {
        const shmq_participant *p = &status->participants[i];

        count += p->alive && p->role == SHMQ_ROLE_WRITER && p->waiting != SHMQ_WAITING_NOT &&
                 p->waiting != SHMQ_WAITING_ACKS;
    }
    return count;
}

bool is_stopped(const shmq_status *status, const shmq_participant *participant)
{
    char text[256];

    /* A container's pid may mean some other process here. */
    if (!participant->alive || (status->config->flags & SHMQ_CONTAINERS) != 0)
        return false;
    snprintf(text, sizeof text, "/proc/%d/stat", participant->pid);

    FILE *file = fopen(text, "re");
    if (file == NULL)
        return false;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);

    /* "PID (COMMAND) STATE ...", where t is a debugger's stop. */
    const char *end = strrchr(text, ')');
    return end != NULL && (strncmp(end, ") T", 3) == 0 || strncmp(end, ") t", 3) == 0);
}

const char *channel_state_name(const struct channel *channel)
{
    static const char *const words[] = {"open", "draining", "done", "failed"};

    return channel->status == NULL ? "unknown" : WORD_FOR(words, channel->status->state);
}

const char *role_name(shmq_role role)
{
    return role == SHMQ_ROLE_WRITER ? "writer" : "reader";
}

const char *waiting_name(shmq_waiting waiting)
{
    static const char *const words[] = {"nothing", "message", "end",  "capacity", "memory",
                                        "slot",    "reader",  "acks", "lock"};

    return WORD_FOR(words, waiting);
}

const char *message_state_name(shmq_message_state state)
{
    static const char *const words[] = {"unknown", "reserved", "queued", "leased", "dead"};

    return WORD_FOR(words, state);
}
