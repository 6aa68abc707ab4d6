/* The shmq program: finds the verb in its own name or its first argument, and hands over to it. */
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/messages.h"
#include "verbs/verbs.h"

static const struct verb program = {
    .summary = "crash-safe message channels between processes",
    .usage = "VERB [ARGUMENT...]",
    .description = "Bounded, crash-safe message channels between processes on one machine.",
    .example = "seq 3 | shmq send jobs --create --complete\n"
               "shmq recv jobs\n"
               "shmq rm jobs",
};

/* Programs of their own, beside this one, because they link libraries that it should not need. */
static const struct verb bridge_program = {
    .name = "bridge", .summary = "carry messages to and from a Redis stream or list"};
static const struct verb bench_program = {
    .name = "bench", .summary = "measure this machine's figures beside shmq's peers"};

/* In the order of --help. */
/* clang-format off */
static const struct verb *const verbs[] = {
    &create_verb,
    &send_verb,
    &recv_verb,
    &complete_verb,
    &stat_verb,
    &peek_verb,
    &drain_verb,
    &save_verb,
    &restore_verb,
    &rm_verb,
    &stream_verb,
    &topic_verb,
    &limit_verb,
    &run_verb,
    &work_verb,
    &call_verb,
    &bridge_program,
    &bench_program,
    NULL,
};
/* clang-format on */

static const struct verb *find_verb(const char *name)
{
    const struct verb *const *verb = verbs;

    while (*verb != NULL && strcmp((*verb)->name, name) != 0)
        verb++;
    return *verb;
}

static int exec_sibling(const struct verb *verb, char **argv)
{
    char self[PATH_MAX];
    char path[PATH_MAX + 32];

    if (realpath("/proc/self/exe", self) == NULL) {
        report("cannot find shmq-%s: /proc/self/exe: %s", verb->name, strerror(errno));
        return EXIT_FAILURE;
    }
    snprintf(path, sizeof path, "%s/shmq-%s", dirname(self), verb->name);
    argv[0] = path;
    execv(path, argv);
    report("cannot run \"%s\": %s", path, strerror(errno));
    hint("shmq-%s is a separate program, built only where its libraries are installed", verb->name);
    return EXIT_FAILURE;
}

static void print_verbs(FILE *out)
{
    fprintf(out, "Usage: shmq %s\n   or: shmq-%s\n\n%s\n\nVerbs:\n", program.usage, program.usage,
            program.description);
    for (const struct verb *const *verb = verbs; *verb != NULL; verb++)
        fprintf(out, "  %-10s%s\n", (*verb)->name, (*verb)->summary);
    fputs("\nExample:\n", out);
    for (const char *line = program.example; line != NULL; line = next_line(line))
        fprintf(out, "  %.*s\n", (int)strcspn(line, "\n"), line);
    fputs("\n\"shmq VERB --help\" describes one verb.\n", out);
}

/* argv[0] is the verb's name. */
static int dispatch(int argc, char **argv)
{
    const struct verb *verb = find_verb(argv[0]);

    if (verb == NULL)
        return usage_error("unknown %s \"%s\"", argv[0][0] == '-' ? "option" : "verb", argv[0]);
    return verb->run != NULL ? verb_main(verb, argc, argv) : exec_sibling(verb, argv);
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

/* words[0..count) are "--suggest" and what has been typed after "shmq". */
static int suggest_for(int count, char **words)
{
    char *first = words[1];

    if (count > 2 && find_verb(first) != NULL) {
        words[1] = words[0];
        words[0] = first;
        return dispatch(count, words);
    }
    if (count == 2 || (count == 3 && asks_for_help(first)))
        for (const struct verb *const *verb = verbs; *verb != NULL; verb++)
            suggest(words[count - 1], (*verb)->name, (*verb)->summary);
    if (count == 2 && first[0] == '-') {
        suggest(first, "--help", "list the verbs");
        suggest(first, "--version", "print the version");
    }
    return finish_stdout();
}

int main(int argc, char **argv)
{
    const char *called = program_invocation_short_name;
    const struct verb *verb = strncmp(called, "shmq-", 5) == 0 ? find_verb(called + 5) : NULL;

    if (verb != NULL && verb->run != NULL)
        return verb_main(verb, argc, argv);
    if (argc < 2) {
        print_verbs(stderr);
        return EXIT_USAGE;
    }
    if (asks_for_help(argv[1]) && argc > 2)
        return dispatch(2, (char *[]){argv[2], "--help", NULL});
    if (strcmp(argv[1], "--suggest") == 0 && argc > 2)
        return suggest_for(argc - 1, argv + 1);
    if (asks_for_help(argv[1]))
        print_verbs(stdout);
    else if (strcmp(argv[1], "--print-manual") == 0)
        print_program_manual(&program, verbs);
    else if (strcmp(argv[1], "--version") == 0)
        print_version();
    else
        return dispatch(argc - 1, argv + 1);
    return finish_stdout();
}
