/* shmq-stat: the options, and which view they choose. */
#include "verbs/stat/stat.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/messages.h"
#include "verbs/verbs.h"

static bool with_messages, as_json, as_prometheus, check, with_all;
static int kind = KIND_ANY;
static int64_t interval_ns = SHMQ_MS(1000);
static struct limits limits = {.age_ns = INT64_MAX, .queued = UINT64_MAX, .dead = UINT64_MAX};

static const char *set_interval(const struct verb_option *option, const char *text)
{
    return text == NULL ? NULL : set_time(option, text);
}

static const struct verb_option views[] = {
    {"messages", NULL, "also list each message: id, state, owner, deliveries, reason and preview",
     set_flag, .target = &with_messages},
    {"json", NULL, "print an object for one NAME, else an array of them", set_flag,
     .target = &as_json},
    {"prometheus", NULL, "print metrics in Prometheus's text format", set_flag,
     .target = &as_prometheus},
    {"watch", "[TIME]", "show a live view with rates, drawn again this often (1s)", set_interval,
     &interval_ns, .min = SHMQ_MS(10)},
    {"check", NULL,
     "print nothing, unless a channel or stream is unreadable, damaged, failed or over a "
     "limit: then exit 1",
     set_flag, .target = &check},
    {"all", NULL,
     "with --check or --prometheus: look at everything, and expect a channel or stream of each "
     "NAME",
     set_flag, .target = &with_all},
    KIND_OPTION(&kind),
    {0},
};

static const struct verb_option limit_options[] = {
    {"max-age", "TIME", "the longest that a message may have been queued, or leased", set_time,
     .target = &limits.age_ns},
    {"max-queued", "N", "the most queued messages, or the most lag of a blocking subscription",
     set_number, .target = &limits.queued},
    {"max-dead", "N", "the most dead letters", set_number, .target = &limits.dead},
    {"min-readers", "N", "the fewest readers that are alive and not stopped, until all is done",
     set_number, .target = &limits.least_readers},
    {"strict", NULL, "allow no urgent problem: those that \"shmq-stat NAME\" marks with !",
     set_flag, .target = &limits.is_strict},
    {0},
};

static void print_details(const struct survey *survey)
{
    bool first = true;

    for (size_t i = 0; i < survey->count; i++) {
        if (survey->channels[i].status == NULL)
            continue;
        if (!first)
            putchar('\n');
        print_detail(&survey->channels[i], with_messages);
        first = false;
    }
    for (size_t i = 0; i < survey->pattern_count; i++) {
        if (survey->patterns[i].error != NULL)
            continue;
        if (!first)
            putchar('\n');
        print_pattern_detail(&survey->patterns[i]);
        first = false;
    }
}

static int show(const struct survey *survey)
{
    if (as_json)
        print_survey_json(survey);
    else if (as_prometheus)
        print_prometheus(survey);
    else if (survey->named || with_messages)
        print_details(survey);
    else
        print_list(survey);

    int status = finish_stdout();
    /* Among all channels, other users' are to be expected; metrics tell of them in shmq_up. */
    for (size_t i = 0; survey->named && !as_prometheus && i < survey->count; i++)
        if (survey->channels[i].status == NULL)
            status = report_unreadable(&survey->channels[i]);
    for (size_t i = 0; survey->named && i < survey->pattern_count; i++) {
        const struct pattern *p = &survey->patterns[i];

        if (p->error != NULL && !(as_prometheus && p->kind == KIND_STREAM)) {
            report("%s", p->error);
            status = EXIT_FAILURE;
        }
    }
    return status;
}

static unsigned chosen_kinds(void)
{
    unsigned kinds = kind == KIND_ANY ? EVERY_KIND : KIND_BIT(kind);

    return check || option_given("watch") ? kinds & CARRIER_KINDS : kinds;
}

/* A topic or a limiter of the same name must not hide that an expected channel is missing. */
static unsigned expected_kinds(void)
{
    return kind == KIND_ANY ? CARRIER_KINDS : KIND_BIT(kind);
}

static int check_usage(void)
{
    const char *limit = first_option_given(limit_options);

    if (limit != NULL && !check)
        return usage_error("--%s is a limit for --check, which was not given", limit);
    if (with_all && !check && !as_prometheus)
        return usage_error("--all is for --check and --prometheus");
    if (chosen_kinds() == 0)
        return usage_error("--check and --watch are for channels and streams");
    if (refuse_together((const char *[]){"json", "prometheus", "watch", "check", NULL}) != 0)
        return EXIT_USAGE;
    return refuse_together((const char *[]){"messages", "prometheus", "watch", "check", NULL});
}

static int run_stat(const struct operands *operands)
{
    struct survey survey;

    if (check_usage() != EXIT_SUCCESS)
        return EXIT_USAGE;
    if (option_given("watch"))
        return watch(operands->values, chosen_kinds(), interval_ns);

    int status = take_survey(with_all ? (char *[]){NULL} : operands->values, chosen_kinds(),
                             with_messages ? SHMQ_STAT_MESSAGES : 0, &survey);
    if (!survey.named && (check || as_prometheus))
        leave_out_reply_channels(&survey);
    if (status == EXIT_SUCCESS && with_all)
        status = extend_survey(&survey, operands->values, expected_kinds());
    if (status == EXIT_SUCCESS)
        status = check ? check_survey(&survey, &limits) : show(&survey);
    free_survey(&survey);
    return status;
}

const struct verb stat_verb = {
    .name = "stat",
    .summary = "show channels, what is wrong with them, and what to do",
    .usage = "[NAME...]",
    .description =
        "With no NAME, print a line for each channel. With one, print its counts and processes, "
        "then what is wrong and what to type next. It only reads, and takes no lock, so it is safe "
        "on any channel at any time.\n"
        "Streams are shown too, with each subscription's lag. So are topics and limiters, except "
        "by --check and --watch.",
    .example = "shmq-stat jobs\n"
               "shmq-stat jobs --json | jq .queued\n"
               "shmq-stat jobs --check --max-age 5m --max-dead 0",
    .groups = {{NULL, views}, {"Limits for --check", limit_options}},
    .max_operands = ANY_NUMBER,
    .run = run_stat,
};
