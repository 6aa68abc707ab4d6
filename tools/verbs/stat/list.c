/* shmq-stat with no name: a line for each channel. */
#include <inttypes.h>
#include <stdio.h>

#include "common/messages.h"
#include "verbs/stat/stat.h"

static void print_row(const struct channel *channel, int width)
{
    const shmq_status *s = channel->status;

    printf("%-*s  %-8s ", width, channel->name, channel_state_name(channel));
    if (s == NULL) {
        printf(" (%s)\n", shmq_strerror(channel->rc));
        return;
    }
    printf("%8" PRIu64 " %8" PRIu64 " %6" PRIu64 " %5" PRIu64 " %7s %7" PRIu64 " %7" PRIu64 "  ",
           s->queued, s->config->capacity, s->leased, s->dead,
           s->queued > 0 ? time_text(s->oldest_queued_ns).text : "-",
           count_alive(s, SHMQ_ROLE_WRITER), count_alive(s, SHMQ_ROLE_READER));
    print_problem_kinds(find_problems(channel));
}

static void print_channels(const struct survey *survey)
{
    int width = name_width(survey);

    printf("%-*s  %-8s %8s %8s %6s %5s %7s %7s %7s  %s\n", width, "NAME", "STATE", "QUEUED",
           "CAPACITY", "LEASED", "DEAD", "OLDEST", "WRITERS", "READERS", "PROBLEMS");
    for (size_t i = 0; i < survey->count; i++)
        print_row(&survey->channels[i], width);
}

void print_list(const struct survey *survey)
{
    if (survey->count + survey->pattern_count == 0)
        report("there are no channels");
    if (survey->count > 0)
        print_channels(survey);
    print_pattern_list(survey);
}
