/*
 * shmq-stat --watch: a live view. On a terminal each frame overwrites the last, and no mode is
 * changed, so there is nothing to restore however it ends. Elsewhere frames follow one another.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "common/messages.h"
#include "common/signals.h"
#include "os/clock.h"
#include "verbs/stat/screen.h"
#include "verbs/stat/stat.h"

/* A subscription's row is under its stream's, and indented. */
struct row_name {
    char text[SHMQ_STREAM_SUBSCRIPTION_MAX + 3];
};

static struct row_name subscription_row_name(const shmq_stream_subscription_info *s)
{
    struct row_name out;

    snprintf(out.text, sizeof out.text, "  %s", s->name[0] != '\0' ? s->name : "(temporary)");
    return out;
}

static int widest_name(const struct survey *survey)
{
    size_t width = (size_t)name_width(survey);

    for (size_t i = 0; i < survey->pattern_count; i++) {
        const shmq_stream_status *s = survey->patterns[i].stream;

        width = MAX(width, MAX(strlen("STREAM"), strlen(survey->patterns[i].name)));
        for (size_t j = 0; s != NULL && j < s->subscription_count; j++)
            width = MAX(width, strlen(subscription_row_name(&s->subscriptions[j]).text));
    }
    return (int)width;
}

static const shmq_status *earlier_status(const struct survey *before, const char *name)
{
    for (size_t i = 0; i < before->count; i++)
        if (strcmp(before->channels[i].name, name) == 0)
            return before->channels[i].status;
    return NULL;
}

static void draw_channel(struct screen *screen, const struct channel *channel,
                         const struct survey *before, int64_t elapsed_ns)
{
    const shmq_status *s = channel->status;
    const shmq_status *earlier = earlier_status(before, channel->name);
    struct short_text cells[COLUMNS];

    start_row(cells, channel_state_name(channel));
    if (s != NULL) {
        cells[FILL] = fill_bar(s->queued - MIN(s->delayed, s->delayed_held), s->config->capacity,
                               s->memory_used, s->config->memory);
        cells[QUEUED] = count_text(s->queued, QUEUED);
        cells[LEASED] = count_text(s->leased, LEASED);
        cells[DEAD] = count_text(s->dead, DEAD);
        snprintf(cells[PEERS].text, CELL_MAX, "%u/%u", (unsigned)count_alive(s, SHMQ_ROLE_WRITER),
                 (unsigned)count_alive(s, SHMQ_ROLE_READER));
        if (s->queued > 0)
            cells[OLDEST] = time_text(s->oldest_queued_ns);
    }
    if (s != NULL && earlier != NULL) {
        cells[IN] = rate_text(earlier->sent, s->sent, elapsed_ns);
        cells[OUT] = rate_text(earlier->acked, s->acked, elapsed_ns);
    }
    draw_row(screen, s != NULL && count_crashed(s) > 0 ? RED : PLAIN, channel->name, cells);
}

static const shmq_stream_status *earlier_stream(const struct survey *before,
                                                const shmq_stream_status *now)
{
    for (size_t i = 0; i < before->pattern_count; i++) {
        const shmq_stream_status *s = before->patterns[i].stream;

        if (s != NULL && s->identity == now->identity)
            return s;
    }
    return NULL;
}

static const shmq_stream_subscription_info *
earlier_subscription(const shmq_stream_status *earlier, const shmq_stream_subscription_info *now)
{
    for (size_t i = 0; earlier != NULL && i < earlier->subscription_count; i++) {
        const shmq_stream_subscription_info *s = &earlier->subscriptions[i];

        if (strcmp(s->name, now->name) == 0 && (s->name[0] != '\0' || s->pid == now->pid))
            return s;
    }
    return NULL;
}

static void show_lag(struct short_text cells[COLUMNS], const shmq_stream_config *config,
                     const shmq_stream_subscription_info *s)
{
    cells[FILL] = fill_bar(s->lag, config->capacity, s->lag_bytes, config->memory);
    cells[QUEUED] = count_text(s->lag, QUEUED);
    if (s->lag > 0)
        cells[OLDEST] = time_text(s->lag_ns);
}

static void draw_subscription(struct screen *screen, const shmq_stream_config *config,
                              const shmq_stream_subscription_info *s,
                              const shmq_stream_subscription_info *earlier, int64_t elapsed_ns)
{
    struct short_text cells[COLUMNS];

    start_row(cells, stream_policy_name(s->slow));
    show_lag(cells, config, s);
    cells[LEASED] = count_text(s->unacked, LEASED);
    cells[DEAD] = count_text(s->missed, DEAD);
    snprintf(cells[PEERS].text, CELL_MAX, "-/%d", has_reader(s));
    if (earlier != NULL) /* what it missed also moved it on */
        cells[OUT] =
            rate_text(earlier->position + s->missed, s->position + earlier->missed, elapsed_ns);
    draw_row(screen, s->crashed ? RED : PLAIN, subscription_row_name(s).text, cells);
}

/* The stream's own row has the lag of its slowest blocking subscription. */
static void draw_stream(struct screen *screen, const struct pattern *stream,
                        const struct survey *before, int64_t elapsed_ns)
{
    const shmq_stream_status *s = stream->stream;
    const shmq_stream_status *earlier = s != NULL ? earlier_stream(before, s) : NULL;
    struct short_text cells[COLUMNS];

    start_row(cells, s != NULL ? state_name(s->state) : "unknown");
    if (s != NULL) {
        shmq_stream_subscription_info slowest = slowest_subscription(s);

        show_lag(cells, s->config, &slowest);
        snprintf(cells[PEERS].text, CELL_MAX, "%u/%u",
                 (unsigned)count_stream_participants(s, SHMQ_ROLE_WRITER, ANY_WAITING),
                 (unsigned)count_stream_participants(s, SHMQ_ROLE_READER, ANY_WAITING));
    }
    if (earlier != NULL)
        cells[IN] = rate_text(earlier->sent, s->sent, elapsed_ns);
    draw_row(screen, PLAIN, stream->name, cells);
    for (size_t i = 0; s != NULL && i < s->subscription_count; i++)
        draw_subscription(screen, s->config, &s->subscriptions[i],
                          earlier_subscription(earlier, &s->subscriptions[i]), elapsed_ns);
}

/* index counts the channels and then the streams. */
static struct problems problems_at(const struct survey *survey, size_t index)
{
    return index < survey->count ? find_problems(&survey->channels[index])
                                 : find_stream_problems(&survey->patterns[index - survey->count]);
}

static const char *name_at(const struct survey *survey, size_t index)
{
    return index < survey->count ? survey->channels[index].name
                                 : survey->patterns[index - survey->count].name;
}

static int count_urgent(const struct survey *survey)
{
    int count = 0;

    for (size_t i = 0; i < survey->count + survey->pattern_count; i++) {
        struct problems problems = problems_at(survey, i);

        for (size_t j = 0; j < problems.count; j++)
            count += problems.items[j].urgent;
        free_problems(&problems);
    }
    return count;
}

static void draw_problems(struct screen *screen, const struct survey *survey, bool urgent)
{
    for (size_t i = 0; i < survey->count + survey->pattern_count; i++) {
        struct problems problems = problems_at(survey, i);
        const char *mark;
        const char *name = shown_name(screen, name_at(survey, i), &mark);

        for (size_t j = 0; j < problems.count; j++)
            if (problems.items[j].urgent == urgent)
                draw(screen, urgent ? RED : YELLOW, "%c %s%s: %s", urgent ? '!' : '-', mark, name,
                     problems.items[j].text);
        free_problems(&problems);
    }
}

static void draw_frame(const struct survey *survey, const struct survey *before)
{
    struct screen screen = measure_screen(widest_name(survey));
    int64_t elapsed_ns = survey->taken_ns - before->taken_ns;
    char clock[16], streams[32] = "";
    time_t now = time(NULL);

    if (screen.terminal)
        fputs("\033[H", stdout);
    else if (before->taken_ns != 0)
        putchar('\n');
    strftime(clock, sizeof clock, "%T", localtime(&now));
    if (survey->pattern_count > 0)
        snprintf(streams, sizeof streams, ", %zu stream%s", survey->pattern_count,
                 plural(survey->pattern_count));
    draw(&screen, PLAIN, "%s  %zu channel%s%s", clock, survey->count, plural(survey->count),
         streams);
    if (survey->count > 0 || survey->pattern_count == 0)
        draw_titles(&screen, false);

    /* A long list must not push what is urgent off the screen. */
    int urgent = count_urgent(survey);
    int kept = MIN(urgent, screen.lines_left / 2);
    screen.lines_left -= kept;
    for (size_t i = 0; i < survey->count; i++)
        draw_channel(&screen, &survey->channels[i], before, elapsed_ns);
    if (survey->pattern_count > 0)
        draw_titles(&screen, true);
    for (size_t i = 0; i < survey->pattern_count; i++)
        draw_stream(&screen, &survey->patterns[i], before, elapsed_ns);
    screen.lines_left += kept;
    draw_problems(&screen, survey, true);
    draw_problems(&screen, survey, false);
    if (screen.left_out > 0) {
        screen.lines_left = 1;
        draw(&screen, PLAIN, "(%d more)", screen.left_out);
    }
    if (screen.terminal)
        fputs("\033[J", stdout);
}

int watch(char **names, unsigned kinds, int64_t interval_ns)
{
    const struct timespec interval = clock_timespec(interval_ns);
    struct survey before = {0};
    int status = EXIT_SUCCESS;

    catch_stop_signals();
    setvbuf(stdout, NULL, _IOFBF, 0); /* a frame in one write does not flicker */
    while (status == EXIT_SUCCESS && stop_signal() == 0) {
        struct survey survey;

        status = take_survey(names, kinds, 0, &survey);
        if (status == EXIT_SUCCESS) {
            draw_frame(&survey, &before);
            status = finish_stdout();
        }
        free_survey(&before);
        before = survey;
        if (status == EXIT_SUCCESS)
            nanosleep(&interval, NULL);
    }
    free_survey(&before);
    return status != EXIT_SUCCESS ? status : EXIT_SIGNAL + stop_signal();
}
