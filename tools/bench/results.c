/* Run a case's contenders in interleaved rounds, take their medians, and judge the targets. */
#include "results.h"

#include "common/messages.h"
#include "trial.h"

#include <stdlib.h>
#include <string.h>

#define BASELINE_MARGIN 0.05 /* how much worse than the baseline still meets the target */

/* A contender's rounds so far. They stop at the first that gives no measurement. */
struct entry {
    struct contender contender;
    const char *library_path;
    struct outcome last;
    json_t *samples;
    json_t *details; /* the samples of each, by its name */
};

bool listed(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = list; (at = strstr(at, name)) != NULL; at++)
        if ((at == list || at[-1] == ',') && (at[length] == ',' || at[length] == '\0'))
            return true;
    return false;
}

static void run_round(struct entry *entry, const struct plan *plan)
{
    if (entry->last.state == OUTCOME_SKIPPED || entry->last.state == OUTCOME_FAILED)
        return;
    entry->last = trial_run(&entry->contender, entry->library_path, plan->duration_ns, plan->depth);
    if (entry->last.state != OUTCOME_MEASURED)
        return;
    json_array_append_new(entry->samples, json_real(entry->last.value));
    for (size_t i = 0; i < entry->last.detail_count; i++) {
        const char *name = entry->last.details[i].name;
        if (json_object_get(entry->details, name) == NULL)
            json_object_set_new(entry->details, name, json_array());
        json_array_append_new(json_object_get(entry->details, name),
                              json_real(entry->last.details[i].value));
    }
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static json_t *summarize(json_t *samples)
{
    size_t count = json_array_size(samples);
    double *sorted = must(calloc(count, sizeof *sorted));
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_real_value(json_array_get(samples, i));
    qsort(sorted, count, sizeof *sorted, ascending);
    json_t *summary =
        json_pack("{sf sf sf sO}", "median", (sorted[(count - 1) / 2] + sorted[count / 2]) / 2,
                  "min", sorted[0], "max", sorted[count - 1], "samples", samples);
    free(sorted);
    return must(summary);
}

static json_t *describe_entry(const struct entry *entry)
{
    const char *name = entry->contender.name;
    if (entry->last.state != OUTCOME_MEASURED) {
        char *reason = escaped(entry->last.reason, strlen(entry->last.reason));
        json_t *absent = json_pack("{ss ss ss}", "name", name, "status",
                                   entry->last.state == OUTCOME_SKIPPED ? "skipped" : "failed",
                                   "reason", reason);
        free(reason);
        return must(absent);
    }
    json_t *details = json_object(), *samples;
    const char *detail;
    json_object_foreach(entry->details, detail, samples)
        json_object_set_new(details, detail, summarize(samples));

    json_t *described = must(json_pack("{ss ss}", "name", name, "status", "measured"));
    json_object_update_new(described, summarize(entry->samples));
    json_object_set_new(described, "details", details);
    return described;
}

/* The figure that a target looks at, or NULL if that contender was not measured. */
static json_t *figure_of(json_t *contenders, const char *name, const struct target *target)
{
    const char *worst = target->comparison == AT_LEAST ? "min" : "max";
    for (size_t i = 0; i < json_array_size(contenders); i++) {
        json_t *summary = json_array_get(contenders, i);
        if (strcmp(json_string_value(json_object_get(summary, "name")), name) != 0)
            continue;
        if (target->detail != NULL)
            summary = json_object_get(json_object_get(summary, "details"), target->detail);
        return json_object_get(summary, target->worst_round ? worst : "median");
    }
    return NULL;
}

static bool as_good(const struct target *target, double figure, double other)
{
    return target->comparison == AT_LEAST ? figure >= other : figure <= other;
}

struct baseline {
    const char *name; /* NULL if there is none */
    double figure;
    bool complete; /* all that the target names were measured */
};

static struct baseline find_baseline(json_t *contenders, const struct target *target)
{
    struct baseline best = {NULL, 1, true};
    for (const char *const *name = target->against; *name != NULL; name++) {
        json_t *figure = figure_of(contenders, *name, target);
        if (figure == NULL) {
            best.complete = false;
        } else if (best.name == NULL || as_good(target, json_real_value(figure), best.figure)) {
            best.name = *name;
            best.figure = json_real_value(figure);
        }
    }
    return best;
}

/* A target can be missed against some of its peers, but it is met only against all of them. */
static json_t *judge(json_t *contenders, const struct target *target)
{
    const char *subject = json_string_value(json_object_get(json_array_get(contenders, 0), "name"));
    struct baseline baseline = find_baseline(contenders, target);
    json_t *figure = figure_of(contenders, subject, target), *value = NULL;
    if (figure != NULL && (baseline.name != NULL || baseline.complete))
        value = json_real(json_real_value(figure) / baseline.figure); /* NULL unless finite */

    const char *verdict = "undecided";
    if (value != NULL && !as_good(target, json_real_value(value), target->bound))
        verdict = "missed";
    else if (value != NULL && baseline.complete)
        verdict = "met";

    json_t *against = json_array();
    for (const char *const *name = target->against; *name != NULL; name++)
        json_array_append_new(against, json_string(*name));
    const char *plain = target->worst_round ? "worst round" : "median";
    return must(json_pack("{ss ss sf so ss? so? ss}", "figure",
                          target->detail != NULL ? target->detail : plain, "comparison",
                          target->comparison == AT_LEAST ? "at least" : "at most", "bound",
                          target->bound, "against", against, "baseline", baseline.name, "value",
                          value, "verdict", verdict));
}

static struct entry new_entry(struct contender contender, const char *library_path)
{
    return (struct entry){contender, library_path, {0}, json_array(), json_object()};
}

static json_t *judge_by_baseline(json_t *contenders, enum comparison comparison)
{
    double bound = comparison == AT_LEAST ? 1 - BASELINE_MARGIN : 1 + BASELINE_MARGIN;
    return judge(contenders, &(struct target){comparison, bound, .against = {BASELINE_NAME}});
}

json_t *run_case(const struct bench_case *bench_case, const struct plan *plan, bool *failed)
{
    struct entry entries[CONTENDERS_MAX + 1];
    size_t count = 0;
    for (size_t i = 0; i < CONTENDERS_MAX && bench_case->contenders[i].name != NULL; i++) {
        const struct contender *contender = &bench_case->contenders[i];
        if (i == 0 || plan->peers == NULL || listed(plan->peers, contender->name))
            entries[count++] = new_entry(*contender, NULL);
    }
    bool with_baseline = plan->baseline != NULL && bench_case->takes_baseline;
    if (with_baseline) {
        entries[count] = new_entry(bench_case->contenders[0], plan->baseline);
        entries[count++].contender.name = BASELINE_NAME;
    }

    /* Each round starts with a different contender. */
    for (size_t round = 0; round < plan->rounds; round++)
        for (size_t i = 0; i < count; i++)
            run_round(&entries[(round + i) % count], plan);

    json_t *contenders = json_array(), *targets = json_array();
    for (size_t i = 0; i < count; i++) {
        *failed |= entries[i].last.state == OUTCOME_FAILED;
        json_array_append_new(contenders, describe_entry(&entries[i]));
        json_decref(entries[i].samples);
        json_decref(entries[i].details);
    }
    for (size_t i = 0; i < TARGETS_MAX && bench_case->targets[i].comparison != 0; i++)
        json_array_append_new(targets, judge(contenders, &bench_case->targets[i]));
    if (with_baseline)
        json_array_append_new(targets,
                              judge_by_baseline(contenders, bench_case->targets[0].comparison));
    return must(json_pack("{ss ss ss so so}", "name", bench_case->name, "title", bench_case->title,
                          "unit", bench_case->unit, "contenders", contenders, "targets", targets));
}
