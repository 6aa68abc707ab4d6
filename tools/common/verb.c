/* Parses a verb's command line by its tables, and runs it. */
#include "common/verb.h"

#include <assert.h>
#include <bsd/stdlib.h>
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/values.h"

enum {
    OPTIONS_MAX = 64
};

/* What getopt_long() returns, other than letters. */
enum {
    CODE_OPERAND = 1,
    CODE_HELP = 'h',
    CODE_VERSION = 256,
    CODE_FIRST_OPTION
};

enum {
    KEEP_GOING = -1
};

/* The running verb's groups as one list, and in getopt_long()'s form. */
static struct {
    const struct verb_option *options[OPTIONS_MAX];
    bool given[OPTIONS_MAX];
    int count;
    struct option longs[OPTIONS_MAX + 3];
    char letters[3 * OPTIONS_MAX + sizeof "-:h"];
} table;

static void add_option(const struct verb_option *option)
{
    int colons = option->value == NULL ? 0 : option->value[0] == '[' ? 2 : 1;
    const int has_arg[] = {no_argument, required_argument, optional_argument};

    assert(table.count < OPTIONS_MAX);
    table.longs[table.count] =
        (struct option){option->name, has_arg[colons], NULL, CODE_FIRST_OPTION + table.count};
    table.options[table.count++] = option;
    if (option->letter != '\0')
        snprintf(strchr(table.letters, '\0'), sizeof "x::", "%c%.*s", option->letter, colons, "::");
}

static void build_table(const struct verb *verb)
{
    /* Operands come back in order, and a missing value as ':'. */
    memcpy(table.letters, "-:h", sizeof "-:h");
    for (int i = 0; i < VERB_GROUPS_MAX && verb->groups[i].options != NULL; i++)
        for (const struct verb_option *o = verb->groups[i].options; o->name != NULL; o++)
            add_option(o);
    table.longs[table.count] = (struct option){"help", no_argument, NULL, CODE_HELP};
    table.longs[table.count + 1] = (struct option){"version", no_argument, NULL, CODE_VERSION};
}

static int index_of(int code)
{
    for (int i = 0; code != 0 && i < table.count; i++)
        if (code == CODE_FIRST_OPTION + i || code == table.options[i]->letter)
            return i;
    return -1;
}

static bool *given_flag(const char *name)
{
    for (int i = 0; i < table.count; i++)
        if (table.given[i] && strcmp(table.options[i]->name, name) == 0)
            return &table.given[i];
    return NULL;
}

bool option_given(const char *name)
{
    return given_flag(name) != NULL;
}

bool take_option(const char *name)
{
    bool *given = given_flag(name);

    if (given != NULL)
        *given = false;
    return given != NULL;
}

const char *first_option_given(const struct verb_option *options)
{
    /* Not by name: a verb may have renamed one, to free that name for an option of its own. */
    for (; options->name != NULL; options++)
        for (int i = 0; i < table.count; i++)
            if (table.given[i] && table.options[i]->help == options->help)
                return table.options[i]->name;
    return NULL;
}

int refuse_together(const char *const *names)
{
    const char *first = NULL;

    for (; *names != NULL; names++) {
        if (!option_given(*names))
            continue;
        if (first != NULL)
            return usage_error("--%s and --%s cannot be used together", first, *names);
        first = *names;
    }
    return EXIT_SUCCESS;
}

static int refuse_option(int code, const char *word)
{
    int index = index_of(optopt);

    if (index >= 0 && code == ':')
        return usage_error("--%s needs a value: %s", table.options[index]->name,
                           table.options[index]->value);
    if (index >= 0)
        return usage_error("--%s takes no value", table.options[index]->name);
    if (optopt > 0 && optopt <= CHAR_MAX)
        return usage_error("unknown option \"-%c\"", optopt);
    return usage_error("unknown or ambiguous option \"%s\"", word);
}

/* In "--wait 5s" the time is an operand, and could be sent as a message without a word said. */
static bool has_strayed_value(const struct verb_option *option, const char *next)
{
    int64_t ns;

    return optarg == NULL && option->value != NULL && next != NULL && parse_time(next, &ns) &&
           isalpha((unsigned char)next[strlen(next) - 1]);
}

static int apply_option(int index, const char *next)
{
    const struct verb_option *option = table.options[index];

    if (has_strayed_value(option, next))
        return usage_error("write --%s=%s, or put -- before \"%s\" if it is not the time",
                           option->name, next, next);

    const char *expected = option->set(option, optarg);

    table.given[index] = true;
    if (expected == NULL)
        return KEEP_GOING;
    if (optarg == NULL)
        return usage_error("--%s needs %s", option->name, expected);
    return usage_error("--%s takes %s, not \"%s\"", option->name, expected, optarg);
}

/* Returns KEEP_GOING or an exit code. */
static int parse(const struct verb *verb, int argc, char **argv, struct operands *operands)
{
    int status = KEEP_GOING;

    while (status == KEEP_GOING) {
        int word = optind;
        int code = getopt_long(argc, argv, table.letters, table.longs, NULL);

        if (code == -1)
            break;
        if (code == CODE_OPERAND) {
            operands->values[operands->count++] = optarg;
        } else if (code == CODE_HELP) {
            print_help(verb);
            status = EXIT_SUCCESS;
        } else if (code == CODE_VERSION) {
            print_version();
            status = EXIT_SUCCESS;
        } else {
            int index = index_of(code);

            status =
                index < 0 ? refuse_option(code, argv[word]) : apply_option(index, argv[optind]);
        }
    }
    operands->before_dashes = operands->count;
    while (optind < argc)
        operands->values[operands->count++] = argv[optind++];
    return status;
}

static int run(const struct verb *verb, const struct operands *operands)
{
    if (operands->count < verb->min_operands)
        return usage_error("too few arguments: expected %.*s", (int)strcspn(verb->usage, "\n"),
                           verb->usage);
    if (operands->count > verb->max_operands)
        return usage_error("unexpected argument \"%s\"", operands->values[verb->max_operands]);
    return verb->run(operands);
}

/* A closed stdin, stdout or stderr would be the next descriptor opened, perhaps a channel's.
 * Opened the wrong way round, its stand-in still fails when it is used. */
static void occupy_closed_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && errno == EBADF &&
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd)
            exit(EXIT_FAILURE);
}

/* What the build and the shells ask. Only as the first argument, and never abbreviated. */
static bool answer_query(const struct verb *verb, int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--print-manual") == 0)
        print_manual(verb);
    else if (argc > 2 && strcmp(argv[1], "--suggest") == 0)
        print_suggestions(verb, argc - 2, argv + 2);
    else
        return false;
    return true;
}

int verb_main(const struct verb *verb, int argc, char **argv)
{
    static char name[32];
    struct operands operands = {.values = must(calloc((size_t)argc + 1, sizeof(char *)))};

    snprintf(name, sizeof name, "shmq-%s", verb->name);
    program_name = name;
    setprogname(name); /* so that shmq-stat shows the verb, however it was called */
    occupy_closed_descriptors();
    setlocale(LC_CTYPE, "");
    build_table(verb);

    int status = answer_query(verb, argc, argv) ? EXIT_SUCCESS : parse(verb, argc, argv, &operands);
    if (status == KEEP_GOING)
        status = run(verb, &operands);
    free(operands.values);

    int flushed = finish_stdout();
    return status != EXIT_SUCCESS ? status : flushed;
}
