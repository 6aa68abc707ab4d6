/* Print the benchmark's results for people. */
#include "results.h"

#include "common/messages.h"

#include <stdio.h>
#include <string.h>

static const char *text_at(json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static double number_at(json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

/* Three figures: "0.0421", "312", "4.96 M". */
static struct short_text figure_text(json_t *object, const char *key)
{
    static const char *const suffixes[] = {"", " k", " M", " G"};
    double value = number_at(object, key);
    size_t scale = 0;
    for (; value >= 999.5 && scale + 1 < sizeof suffixes / sizeof *suffixes; scale++)
        value /= 1000;
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%.3g%s", value, suffixes[scale]);
    return out;
}

void print_heading(json_t *report)
{
    json_t *machine = json_object_get(report, "machine");
    const char *cpu = text_at(machine, "cpu");
    uint64_t cores = (uint64_t)number_at(machine, "cores");
    uint64_t rounds = (uint64_t)number_at(report, "rounds");
    printf("shmq %s on %s, %d core%s, Linux %s\n", text_at(report, "version"),
           cpu != NULL ? cpu : text_at(machine, "architecture"), (int)cores, plural(cores),
           text_at(machine, "kernel"));
    printf("Median (least to most) of %d round%s of %g s, then in each placement of the cores "
           "[rounds]\n",
           (int)rounds, plural(rounds), number_at(report, "duration_seconds"));
}

static void print_placement(json_t *contender, const char *placement)
{
    json_t *summary = json_object_get(contender, placement);
    if (summary != NULL)
        printf("  %s %s [%zu]", placement, figure_text(summary, "median").text,
               json_array_size(json_object_get(summary, "samples")));
}

static void print_contender(json_t *contender)
{
    printf("  %-16s", text_at(contender, "name"));
    if (text_at(contender, "reason") != NULL) {
        printf("%s: %s\n", text_at(contender, "status"), text_at(contender, "reason"));
        return;
    }
    char range[80];
    snprintf(range, sizeof range, "(%s to %s)", figure_text(contender, "min").text,
             figure_text(contender, "max").text);
    json_t *details = json_object_get(contender, "details"), *summary;
    printf("%8s  %-20s", figure_text(contender, "median").text, range);
    print_placement(contender, "near");
    print_placement(contender, "far");
    const char *name;
    json_object_foreach(details, name, summary)
    {
        double median = number_at(summary, "median");
        printf(median < 100 ? "  %s %.3g" : "  %s %.0f", name, median);
    }
    putchar('\n');
}

static void print_target(json_t *target)
{
    json_t *against = json_object_get(target, "against");
    size_t peers = json_array_size(against);
    const char *times = peers > 0 ? "x" : "";
    printf("  => %s: ", text_at(target, "verdict"));
    if (json_is_number(json_object_get(target, "value")))
        printf("%s %.3g%s%s, ", text_at(target, "figure"), number_at(target, "value"),
               peers > 0 ? "x " : "", peers > 0 ? text_at(target, "baseline") : "");
    printf("target %s %g%s%s", text_at(target, "comparison"), number_at(target, "bound"), times,
           peers > 1 ? " the best of" : "");
    for (size_t i = 0; i < peers; i++)
        printf("%s %s", i > 0 ? "," : "", json_string_value(json_array_get(against, i)));
    if (text_at(target, "placement") != NULL)
        printf(" (cores %s)", text_at(target, "placement"));
    putchar('\n');
}

static void print_each(json_t *list, void (*print)(json_t *))
{
    for (size_t i = 0; i < json_array_size(list); i++)
        print(json_array_get(list, i));
}

void print_case(json_t *result)
{
    printf("\n%s: %s (%s)\n", text_at(result, "name"), text_at(result, "title"),
           text_at(result, "unit"));
    print_each(json_object_get(result, "contenders"), print_contender);
    print_each(json_object_get(result, "targets"), print_target);
}

static unsigned count_verdicts(json_t *report, const char *verdict)
{
    unsigned count = 0;
    json_t *cases = json_object_get(report, "cases");
    for (size_t i = 0; i < json_array_size(cases); i++) {
        json_t *targets = json_object_get(json_array_get(cases, i), "targets");
        for (size_t j = 0; j < json_array_size(targets); j++)
            count += strcmp(text_at(json_array_get(targets, j), "verdict"), verdict) == 0;
    }
    return count;
}

void print_tally(json_t *report)
{
    printf("\nTargets: %u met, %u missed, %u undecided\n", count_verdicts(report, "met"),
           count_verdicts(report, "missed"), count_verdicts(report, "undecided"));
}
