/* Prints --help and --version from a verb's tables. */
#include <stdio.h>
#include <string.h>

#include "common/verb.h"

enum {
    HELP_WIDTH = 80,
    HELP_COLUMN = 26
};

/* Print text[0..end) from the given column, where the cursor is, in lines that fit. */
static void print_wrapped(const char *text, const char *end, int indent)
{
    int column = indent;

    while (text < end) {
        int length = (int)strcspn(text, " \n");

        if (column > indent && column + 1 + length > HELP_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length + 1;
    }
    putchar('\n');
}

const char *next_line(const char *text)
{
    const char *end = strchr(text, '\n');

    return end == NULL || end[1] == '\0' ? NULL : end + 1;
}

static void print_option(const struct verb_option *option)
{
    int column = option->letter != '\0' ? printf("  -%c, ", option->letter) : printf("      ");

    column += printf("--%s", option->name);
    if (option->value != NULL && option->value[0] == '[')
        column += printf("[=%s", option->value + 1);
    else if (option->value != NULL)
        column += printf(" %s", option->value);
    if (column + 2 > HELP_COLUMN)
        column = printf("\n") - 1;
    printf("%*s", HELP_COLUMN - column, "");
    print_wrapped(option->help, strchr(option->help, '\0'), HELP_COLUMN);
}

void print_help(const struct verb *verb)
{
    for (const char *form = verb->usage; form != NULL; form = next_line(form))
        printf("%s shmq-%s [OPTION...] %.*s\n",
               form == verb->usage ? "Usage:" : "   or:", verb->name, (int)strcspn(form, "\n"),
               form);
    for (const char *text = verb->description; text != NULL; text = next_line(text)) {
        putchar('\n');
        print_wrapped(text, strchrnul(text, '\n'), 0);
    }
    for (int i = 0; i < VERB_GROUPS_MAX && verb->groups[i].options != NULL; i++) {
        const struct option_group *group = &verb->groups[i];

        if (group->title != NULL || i == 0)
            printf("\n%s:\n", group->title != NULL ? group->title : "Options");
        for (const struct verb_option *option = group->options; option->name != NULL; option++)
            print_option(option);
    }
    printf("\nExample:\n");
    for (const char *line = verb->example; line != NULL; line = next_line(line))
        printf("  %.*s\n", (int)strcspn(line, "\n"), line);
    printf("\nExit codes: " EXIT_CODES "\n");
}

void print_version(void)
{
    puts("shmq " SHMQ_VERSION);
}
