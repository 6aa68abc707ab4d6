/* Lists of problems: making them, printing them and freeing them. */
#include "verbs/stat/diagnosis.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"

void problem(struct problems *found, const char *kind, enum urgency urgency, const char *format,
             ...)
{
    va_list arguments;

    found->items = must(reallocarray(found->items, found->count + 1, sizeof *found->items));
    va_start(arguments, format);
    found->items[found->count++] = (struct problem){
        .kind = kind, .urgent = urgency == URGENT, .text = formatted(format, arguments)};
    va_end(arguments);
}

void step(struct problems *found, const char *effect, const char *format, ...)
{
    struct problem *latest = &found->items[found->count - 1];
    va_list arguments;

    va_start(arguments, format);
    latest->steps[latest->step_count++] = (struct step){formatted(format, arguments), effect};
    va_end(arguments);
}

void free_problems(struct problems *problems)
{
    for (size_t i = 0; i < problems->count; i++) {
        free(problems->items[i].text);
        for (size_t j = 0; j < problems->items[i].step_count; j++)
            free(problems->items[i].steps[j].command);
    }
    free(problems->items);
}

void print_problems(struct problems problems)
{
    puts(problems.count == 0 ? "\nNothing is wrong." : "\nProblems:");
    for (size_t i = 0; i < problems.count; i++) {
        const struct problem *problem = &problems.items[i];

        printf("  %c ", problem->urgent ? '!' : '-');
        print_escaped(problem->text, strlen(problem->text), 0);
        putchar('\n');
        for (size_t j = 0; j < problem->step_count; j++)
            printf("      %-32s  # %s\n", problem->steps[j].command, problem->steps[j].effect);
    }
    free_problems(&problems);
}

void print_problem_kinds(struct problems problems)
{
    for (size_t i = 0; i < problems.count; i++) {
        size_t first = 0;

        while (strcmp(problems.items[first].kind, problems.items[i].kind) != 0)
            first++;
        if (first == i)
            printf("%s%s", i == 0 ? "" : ",", problems.items[i].kind);
    }
    puts(problems.count == 0 ? "-" : "");
    free_problems(&problems);
}
