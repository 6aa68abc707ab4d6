/* Prints a man page from a verb's tables. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/verb.h"

/* Print text's first line so that roff shows each character as typed, fit to be pasted. */
static void print_escaped(const char *text)
{
    static const char *const escapes[UCHAR_MAX + 1] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };

    if (*text == '.')
        fputs("\\&", stdout);
    for (; *text != '\0' && *text != '\n'; text++) {
        const char *escape = escapes[(unsigned char)*text];

        if (escape != NULL)
            fputs(escape, stdout);
        else
            putchar(*text);
    }
}

static void print_between(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_escaped(text);
    fputs(after, stdout);
}

/* verb is NULL for the program itself. */
static void print_title(const char *verb, const char *summary)
{
    fputs(".TH SHMQ", stdout);
    if (verb != NULL)
        fputs("\\-", stdout);
    for (const char *c = verb; c != NULL && *c != '\0'; c++)
        putchar(toupper((unsigned char)*c));
    puts(" 1 \"\" \"shmq " SHMQ_VERSION "\" \"shmq manual\"\n.nh\n.ad l");
    fputs(".SH NAME\nshmq", stdout);
    if (verb != NULL)
        print_between("\\-", verb, "");
    print_between(" \\- ", summary, "\n.SH SYNOPSIS\n");
}

static void print_description(const struct verb *verb)
{
    puts(".SH DESCRIPTION");
    for (const char *text = verb->description; text != NULL; text = next_line(text))
        print_between(text == verb->description ? "" : ".PP\n", text, "\n");
}

static void print_option(const struct verb_option *option)
{
    puts(".TP");
    if (option->letter != '\0')
        printf("\\fB\\-%c\\fR, ", option->letter);
    print_between("\\fB\\-\\-", option->name, "\\fR");
    if (option->value != NULL && option->value[0] == '[')
        print_between("[=\\fI", option->value + 1, "\\fR");
    else if (option->value != NULL)
        print_between(" \\fI", option->value, "\\fR");
    print_between("\n", option->help, "\n");
}

static void print_ending(const struct verb *verb)
{
    puts(".SH EXIT STATUS\n" EXIT_CODES "\n.SH EXAMPLES\n.EX");
    for (const char *line = verb->example; line != NULL; line = next_line(line))
        print_between("", line, "\n");
    puts(".EE\n.SH SEE ALSO");
}

void print_manual(const struct verb *verb)
{
    print_title(verb->name, verb->summary);
    for (const char *form = verb->usage; form != NULL; form = next_line(form)) {
        printf(".B shmq\\-%s\n", verb->name);
        print_between("[OPTION...] ", form, next_line(form) != NULL ? "\n.br\n" : "\n");
    }
    print_description(verb);
    puts(".SH OPTIONS");
    for (int i = 0; i < VERB_GROUPS_MAX && verb->groups[i].options != NULL; i++) {
        const struct option_group *group = &verb->groups[i];

        if (group->title != NULL)
            print_between(".SS ", group->title, "\n");
        for (const struct verb_option *option = group->options; option->name != NULL; option++)
            print_option(option);
    }
    print_ending(verb);
    puts(".BR shmq (1),\n.BR shmq (7)");
}

void print_program_manual(const struct verb *program, const struct verb *const *verbs)
{
    print_title(NULL, program->summary);
    print_between(".B shmq\n", program->usage, "\n.br\n");
    print_between("\\fBshmq\\-\\fR", program->usage, "\n");
    print_description(program);
    puts(".PP\nEach verb takes\n.B \\-\\-help\nand\n.BR \\-\\-version .\n.SH VERBS");
    for (; *verbs != NULL; verbs++) {
        printf(".TP 20\n.BR shmq\\-%s (1)\n", (*verbs)->name);
        print_between("", (*verbs)->summary, "\n");
    }
    print_ending(program);
    puts(".BR shmq (7)");
}
