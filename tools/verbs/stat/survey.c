/* Takes the status of some channels, and works out the facts and words that every view uses. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/messages.h"
#include "os/clock.h"
#include "patterns/call_protocol.h"
#include "verbs/stat/stat.h"

#define WORD_FOR(words, index)                                                                     \
    ((size_t)(index) < sizeof(words) / sizeof(words)[0] ? (words)[index] : "unknown")

/* As add_pattern(). */
static int add_channel(struct survey *survey, const char *name, bool even_if_missing)
{
    struct channel channel = {0};

    channel.rc = shmq_stat(name, survey->flags, &channel.status);
    if (channel.rc == SHMQ_EINVAL || (channel.rc == SHMQ_ENOENT && !even_if_missing))
        return channel.rc;
    channel.name = must(strdup(name));
    if (channel.rc != SHMQ_OK)
        channel.error = must(strdup(shmq_last_error()));
    survey->channels = must(reallocarray(survey->channels, survey->count + 1, sizeof channel));
    survey->channels[survey->count++] = channel;
    return SHMQ_OK;
}

static int add(struct survey *survey, enum kind kind, const char *name)
{
    return kind == KIND_CHANNEL ? add_channel(survey, name, false)
                                : add_pattern(survey, kind, name, false);
}

struct listing {
    struct survey *survey;
    enum kind kind;
};

/* One that has been removed since it was listed is left out. */
static int add_listed(void *context, const char *name)
{
    const struct listing *listing = context;

    add(listing->survey, listing->kind, name);
    return 0;
}

static int add_all(struct survey *survey, unsigned kinds)
{
    int rc = SHMQ_OK;

    for (enum kind each = 0; each < KINDS && rc == SHMQ_OK; each++)
        if (kinds & KIND_BIT(each))
            rc = kind_list(each, add_listed, &(struct listing){survey, each});
    return rc;
}

/* A missing name that might be a channel's or a stream's stays in the survey, as unreadable. */
static int add_named(struct survey *survey, unsigned kinds, const char *name)
{
    int rc = SHMQ_ENOENT;

    for (enum kind each = 0; each < KINDS && rc == SHMQ_ENOENT; each++)
        if (kinds & KIND_BIT(each))
            rc = add(survey, each, name);
    if (rc == SHMQ_ENOENT && kinds & KIND_BIT(KIND_CHANNEL))
        return add_channel(survey, name, true);
    if (rc == SHMQ_ENOENT && kinds & KIND_BIT(KIND_STREAM))
        return add_pattern(survey, KIND_STREAM, name, true);
    return rc;
}

static bool is_in_survey(const struct survey *survey, unsigned kinds, const char *name)
{
    for (size_t i = 0; i < survey->count && kinds & KIND_BIT(KIND_CHANNEL); i++)
        if (strcmp(survey->channels[i].name, name) == 0)
            return true;
    for (size_t i = 0; i < survey->pattern_count; i++)
        if (kinds & KIND_BIT(survey->patterns[i].kind) &&
            strcmp(survey->patterns[i].name, name) == 0)
            return true;
    return false;
}

int extend_survey(struct survey *survey, char **names, unsigned kinds)
{
    int rc = SHMQ_OK;

    /* A bad name is refused here, so that every view may print names as they are. */
    for (size_t i = 0; names[i] != NULL && rc == SHMQ_OK; i++)
        if (!is_in_survey(survey, kinds, names[i]))
            rc = add_named(survey, kinds, names[i]);
    return exit_code_for(rc, NULL);
}

int take_survey(char **names, unsigned kinds, unsigned flags, struct survey *out)
{
    *out = (struct survey){.named = *names != NULL, .flags = flags, .taken_ns = clock_now_ns()};
    return out->named ? extend_survey(out, names, kinds) : exit_code_for(add_all(out, kinds), NULL);
}

static void free_channel(const struct channel *channel)
{
    free(channel->name);
    free(channel->error);
    if (channel->status != NULL)
        shmq_status_free(channel->status);
}

bool is_reply_channel(const struct channel *channel)
{
    return channel->status != NULL && channel->status->temporary &&
           strncmp(channel->name, REPLY_PREFIX, strlen(REPLY_PREFIX)) == 0;
}

void leave_out_reply_channels(struct survey *survey)
{
    size_t kept = 0;

    for (size_t i = 0; i < survey->count; i++) {
        if (is_reply_channel(&survey->channels[i]))
            free_channel(&survey->channels[i]);
        else
            survey->channels[kept++] = survey->channels[i];
    }
    survey->count = kept;
}

void free_survey(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        free_channel(&survey->channels[i]);
    free(survey->channels);
    free_patterns(survey);
    *survey = (struct survey){0};
}

int report_unreadable(const struct channel *channel)
{
    report("%s", channel->error);
    return hint_and_exit_code(channel->rc, channel->name);
}

/* How many bytes at its start a valid name could have. */
static size_t plain_length(const char *name)
{
    static const char allowed[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";

    return strspn(name, allowed);
}

bool is_plain_name(const char *name)
{
    return name[0] != '\0' && name[0] != '.' && name[0] != '-' && name[plain_length(name)] == '\0';
}

void mask_damaged_name(char *name)
{
    if (name[0] == '.' || name[0] == '-')
        name[0] = '%';
    while (*(name += plain_length(name)) != '\0')
        *name++ = '%';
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

bool is_stopped(uint32_t flags, const shmq_participant *participant)
{
    char text[256];

    /* A container's pid may mean some other process here. */
    if (!participant->alive || (flags & SHMQ_CONTAINERS) != 0)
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

const char *state_name(shmq_state state)
{
    static const char *const words[] = {"open", "draining", "done", "failed"};

    return WORD_FOR(words, state);
}

const char *channel_state_name(const struct channel *channel)
{
    return channel->status == NULL ? "unknown" : state_name(channel->status->state);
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
