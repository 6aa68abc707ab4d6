/* Run a case's contenders in interleaved rounds, take their medians, and judge the targets. */
#include "results.h"

#include "common/messages.h"
#include "trial.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define PLACEMENT_SAMPLES_MIN 3    /* with fewer, a median in one placement says too little */
#define BASELINE_MARGIN       0.05 /* how much worse than the baseline still meets the target */

/* Some of a contender's samples. */
struct series {
    json_t *samples;
    json_t *details; /* the samples of each, by its name */
};

/* A contender's rounds so far. They stop at the first that gives no measurement. */
struct entry {
    struct contender contender;
    const char *library_path;
    struct outcome last;
    struct series all, by_placement[PLACEMENT_UNKNOWN];
    json_t *placements; /* of each sample */
};

bool listed(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = list; (at = strstr(at, name)) != NULL; at++)
        if ((at == list || at[-1] == ',') && (at[length] == ',' || at[length] == '\0'))
            return true;
    return false;
}

static void add_sample(struct series *series, const struct outcome *outcome)
{
    if (series->samples == NULL)
        *series = (struct series){must(json_array()), must(json_object())};
    json_array_append_new(series->samples, json_real(outcome->value));
    for (size_t i = 0; i < outcome->detail_count; i++) {
        const char *name = outcome->details[i].name;
        if (json_object_get(series->details, name) == NULL)
            json_object_set_new(series->details, name, json_array());
        json_array_append_new(json_object_get(series->details, name),
                              json_real(outcome->details[i].value));
    }
}

static void free_series(struct series *series)
{
    json_decref(series->samples);
    json_decref(series->details);
}

static void run_round(struct entry *entry, const struct plan *plan)
{
    if (entry->last.state == OUTCOME_SKIPPED || entry->last.state == OUTCOME_FAILED)
        return;
    entry->last = trial_run(&entry->contender, entry->library_path, plan->duration_ns, plan->depth);
    if (entry->last.state != OUTCOME_MEASURED)
        return;
    enum placement placement = entry->last.placement;
    json_array_append_new(entry->placements, json_string(placement_name(placement)));
    add_sample(&entry->all, &entry->last);
    if (placement != PLACEMENT_UNKNOWN)
        add_sample(&entry->by_placement[placement], &entry->last);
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

static json_t *describe_series(const struct series *series)
{
    json_t *described = summarize(series->samples), *details = json_object(), *samples;
    const char *detail;
    json_object_foreach(series->details, detail, samples)
        json_object_set_new(details, detail, summarize(samples));
    json_object_set_new(described, "details", details);
    return described;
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
    json_t *described = must(json_pack("{ss ss}", "name", name, "status", "measured"));
    json_object_update_new(described, describe_series(&entry->all));
    json_object_set(described, "placements", entry->placements);
    for (enum placement each = 0; each < PLACEMENT_UNKNOWN; each++)
        if (entry->by_placement[each].samples != NULL)
            json_object_set_new(described, placement_name(each),
                                describe_series(&entry->by_placement[each]));
    return described;
}

/* A contender's summary in one placement, or in all if that is NULL. NULL if it has none. */
static json_t *summary_of(json_t *contenders, const char *name, const char *placement)
{
    for (size_t i = 0; i < json_array_size(contenders); i++) {
        json_t *summary = json_array_get(contenders, i);
        if (strcmp(json_string_value(json_object_get(summary, "name")), name) == 0)
            return placement == NULL ? summary : json_object_get(summary, placement);
    }
    return NULL;
}

static size_t count_samples(json_t *contenders, const char *name, const char *placement)
{
    return json_array_size(json_object_get(summary_of(contenders, name, placement), "samples"));
}

/*
 * A ratio compares like with like: it is taken in the placement where the contender with the fewest
 * samples has most. Returns NULL, for all the samples, if neither placement has enough.
 */
static const char *common_placement(json_t *contenders, const char *subject,
                                    const struct target *target)
{
    const char *best = NULL;
    size_t most = 0;
    if (target->against[0] == NULL || target->worst_round)
        return NULL;
    for (enum placement each = 0; each < PLACEMENT_UNKNOWN; each++) {
        const char *placement = placement_name(each);
        size_t fewest = count_samples(contenders, subject, placement);
        for (const char *const *name = target->against; *name != NULL; name++)
            if (count_samples(contenders, *name, NULL) > 0)
                fewest = MIN(fewest, count_samples(contenders, *name, placement));
        if (fewest >= PLACEMENT_SAMPLES_MIN && fewest > most) {
            best = placement;
            most = fewest;
        }
    }
    return best;
}

/* The figure that a target looks at, or NULL if that contender was not measured. */
static json_t *figure_of(json_t *contenders, const char *name, const struct target *target,
                         const char *placement)
{
    const char *worst = target->comparison == AT_LEAST ? "min" : "max";
    json_t *summary = summary_of(contenders, name, placement);
    if (target->detail != NULL)
        summary = json_object_get(json_object_get(summary, "details"), target->detail);
    return json_object_get(summary, target->worst_round ? worst : "median");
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

static struct baseline find_baseline(json_t *contenders, const struct target *target,
                                     const char *placement)
{
    struct baseline best = {NULL, 1, true};
    for (const char *const *name = target->against; *name != NULL; name++) {
        json_t *figure = figure_of(contenders, *name, target, placement);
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
    const char *placement = common_placement(contenders, subject, target);
    struct baseline baseline = find_baseline(contenders, target, placement);
    json_t *figure = figure_of(contenders, subject, target, placement), *value = NULL;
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
    return must(json_pack("{ss ss sf so ss? ss? so? ss}", "figure",
                          target->detail != NULL ? target->detail : plain, "comparison",
                          target->comparison == AT_LEAST ? "at least" : "at most", "bound",
                          target->bound, "against", against, "baseline", baseline.name, "placement",
                          placement, "value", value, "verdict", verdict));
}

static struct entry new_entry(struct contender contender, const char *library_path)
{
    return (struct entry){contender, library_path, .placements = json_array()};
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
        json_decref(entries[i].placements);
        free_series(&entries[i].all);
        for (enum placement each = 0; each < PLACEMENT_UNKNOWN; each++)
            free_series(&entries[i].by_placement[each]);
    }
    for (size_t i = 0; i < TARGETS_MAX && bench_case->targets[i].comparison != 0; i++)
        json_array_append_new(targets, judge(contenders, &bench_case->targets[i]));
    if (with_baseline)
        json_array_append_new(targets,
                              judge_by_baseline(contenders, bench_case->targets[0].comparison));
    return must(json_pack("{ss ss ss so so}", "name", bench_case->name, "title", bench_case->title,
                          "unit", bench_case->unit, "contenders", contenders, "targets", targets));
}
