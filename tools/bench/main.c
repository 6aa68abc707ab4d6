/* shmq-bench: choose the cases, run them and report. */
#include "common/messages.h"
#include "common/verb.h"
#include "process.h"
#include "results.h"

#include <errno.h>
#include <shmq/shmq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct plan plan = {.rounds = 5, .duration_ns = 150 * MILLISECOND_NS};
static bool as_json, only_list;

static const struct verb_option options[] = {
    {"peers", "NAME,...", "run only these beside each case's first contender", set_text,
     &plan.peers, .letter = 'p'},
    {"baseline", "FILE",
     "also run the channel's cases on this other build of libshmq.so, as the peer \"baseline\"",
     set_text, .target = &plan.baseline},
    {"rounds", "N", "measure each contender N times (5)", set_number, &plan.rounds, .letter = 'r',
     .min = 1, .max = 1000},
    {"duration", "TIME", "of each measurement (150ms)", set_time, &plan.duration_ns, .letter = 'd',
     .min = MILLISECOND_NS, .max = 600 * SECOND_NS},
    {"depth", "N", "let each queue hold N messages, within 4M of payload (1024)", set_number,
     &plan.depth, .min = 1, .max = 1 << 16},
    {"json", NULL, "print one JSON object, with every sample", set_flag, .target = &as_json},
    {"list", NULL, "list the cases and their contenders", set_flag, .target = &only_list},
    {0},
};

static bool has_contender(const struct bench_case *bench_case, const char *name)
{
    for (size_t i = 0; i < CONTENDERS_MAX && bench_case->contenders[i].name != NULL; i++)
        if (strcmp(bench_case->contenders[i].name, name) == 0)
            return true;
    return false;
}

static bool has_name(const struct bench_case *bench_case, const char *name)
{
    return strcmp(bench_case->name, name) == 0;
}

static bool any_case(bool (*matches)(const struct bench_case *, const char *), const char *name)
{
    for (size_t i = 0; all_cases[i] != NULL; i++)
        if (matches(all_cases[i], name))
            return true;
    return false;
}

static bool is_peer(const char *name)
{
    return any_case(has_contender, name) ||
           (plan.baseline != NULL && strcmp(name, BASELINE_NAME) == 0);
}

static int check_names(const struct operands *operands)
{
    for (int i = 0; i < operands->count; i++)
        if (!any_case(has_name, operands->values[i]))
            return usage_error("there is no case \"%s\": --list shows them", operands->values[i]);
    if (plan.baseline != NULL && access(plan.baseline, R_OK) != 0)
        return usage_error("cannot read the baseline \"%s\": %s", plan.baseline, strerror(errno));
    if (plan.peers == NULL)
        return 0;
    int code = 0;
    char *names = must(strdup(plan.peers));
    for (char *rest = names, *name; code == 0 && (name = strsep(&rest, ",")) != NULL;)
        if (!is_peer(name))
            code = usage_error("there is no peer \"%s\": --list shows them", name);
    free(names);
    return code;
}

static bool chosen(const struct bench_case *bench_case, const struct operands *operands)
{
    for (int i = 0; i < operands->count; i++)
        if (has_name(bench_case, operands->values[i]))
            return true;
    return operands->count == 0;
}

static void list_case(const struct bench_case *bench_case)
{
    printf("%-22s %s\n%22s", bench_case->name, bench_case->title, "");
    for (size_t i = 0; i < CONTENDERS_MAX && bench_case->contenders[i].name != NULL; i++)
        printf("%s %s", i > 0 ? "," : "  ", bench_case->contenders[i].name);
    putchar('\n');
}

static int run_cases(const struct operands *operands)
{
    json_t *cases = json_array();
    json_t *document =
        must(json_pack("{ss so sI sf so}", "version", shmq_version(), "machine", describe_machine(),
                       "rounds", (json_int_t)plan.rounds, "duration_seconds",
                       (double)plan.duration_ns / SECOND_NS, "cases", cases));
    if (!as_json)
        print_heading(document);

    bool failed = false;
    for (size_t i = 0; all_cases[i] != NULL && fflush(stdout) == 0; i++) {
        if (!chosen(all_cases[i], operands))
            continue;
        json_t *result = run_case(all_cases[i], &plan, &failed);
        json_array_append_new(cases, result);
        if (!as_json)
            print_case(result);
    }

    if (as_json) {
        json_dumpf(document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
        putchar('\n');
    } else {
        print_tally(document);
    }
    json_decref(document);
    int code = finish_stdout();
    if (code != 0 || !failed)
        return code;
    report("some measurements failed: the results say why");
    return EXIT_FAILURE;
}

static int run(const struct operands *operands)
{
    int code = check_names(operands);
    if (code != 0)
        return code;
    if (!only_list)
        return run_cases(operands);
    for (size_t i = 0; all_cases[i] != NULL; i++)
        if (chosen(all_cases[i], operands))
            list_case(all_cases[i]);
    return finish_stdout();
}

int main(int argc, char **argv)
{
    static const struct verb bench = {
        .name = "bench",
        .summary = "measure shmq beside its peers",
        .usage = "[CASE...]",
        .description =
            "Measure shmq beside its peers on this machine, in interleaved rounds, and set each "
            "ratio against its target. With no CASE, run them all: that takes a few minutes.\n"
            "Every byte is checked. A lost or damaged message gives exit code 1; a missed target "
            "does not. Peers that need a library of their own are measured only from a build tree "
            "that "
            "was made with their headers installed.",
        .example = "shmq-bench\n"
                   "shmq-bench 64b round-trip --peers textbook,bare --rounds 3",
        .groups = {{NULL, options}},
        .max_operands = ANY_NUMBER,
        .run = run,
    };
    return verb_main(&bench, argc, argv);
}
