/*
 * A verb of the shmq program, described by tables from which parsing, --help, the man page and
 * the shells' completion all come.
 */
#ifndef TOOLS_VERB_H
#define TOOLS_VERB_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * One option. Tables end with {0}:
 *   {"count", "N", "stop after N messages", set_number, &count, .letter = 'n', .min = 1},
 */
struct verb_option {
    const char *name;
    const char *value; /* as help shows it: "SIZE", "[TIME]" if optional, or NULL for none */
    const char *help;
    /* Called in command-line order; text is NULL if no value came. Returns NULL or, to refuse the
     * value, what it should have been: "a size such as 64k". */
    const char *(*set)(const struct verb_option *option, const char *text);
    void *target;
    char letter;
    uint64_t min, max; /* for set_number, set_size and set_time; a max of 0 is no limit */
};

/* The usual setters, and what their targets are. */
const char *set_flag(const struct verb_option *option, const char *text);   /* bool */
const char *set_text(const struct verb_option *option, const char *text);   /* const char * */
const char *set_number(const struct verb_option *option, const char *text); /* uint64_t */
const char *set_size(const struct verb_option *option, const char *text);   /* uint64_t, bytes */
const char *set_time(const struct verb_option *option, const char *text);   /* int64_t, ns */
const char *set_rate(const struct verb_option *option, const char *text);   /* double, a second */
/* set_text(), but refusing a second. */
const char *set_only_file(const struct verb_option *option, const char *text);
/* int: the position of the word in a value such as "wait|drop". */
const char *set_choice(const struct verb_option *option, const char *text);

struct option_group {
    const char *title; /* in help; NULL continues the group before, or starts "Options" */
    const struct verb_option *options;
};

/* What is left of a command line without its options. */
struct operands {
    char **values; /* ends with NULL */
    int count;
    int before_dashes; /* how many came before "--"; all, if there was none */
};

#define VERB_GROUPS_MAX 8
#define ANY_NUMBER      INT_MAX

struct verb {
    const char *name;        /* "send" */
    const char *summary;     /* a few lower-case words, for the list of verbs */
    const char *usage;       /* what follows the name, one form a line: "NAME [MESSAGE...]" */
    const char *description; /* paragraphs, one a line; help wraps them */
    const char *example;     /* shell commands, one a line */
    struct option_group groups[VERB_GROUPS_MAX];
    int min_operands, max_operands;
    int (*run)(const struct operands *operands); /* returns the exit code */
};

/* Parse argv[1..], answer --help and --version, or else run the verb. Returns the exit code. */
int verb_main(const struct verb *verb, int argc, char **argv);

/* Whether the running verb's command line had the option with this long name. */
bool option_given(const char *name);

/* The same, but from now on it counts as not given, for a verb that has a use of its own for it. */
bool take_option(const char *name);

/* The long name of the first option in the table that was given, or NULL. */
const char *first_option_given(const struct verb_option *options);

/* A usage error if two of the named options (a list that ends with NULL) were given, else 0. */
int refuse_together(const char *const *names);

/* The line after text's first, or NULL. */
const char *next_line(const char *text);

#define EXIT_CODES "0 done, 1 failed, 2 wrong usage, 3 timed out, 128+N after signal N."

/* To stdout. */
void print_help(const struct verb *verb);
void print_version(void);

/* For --print-manual: a man page, in roff. The program's lists its verbs, which end with NULL. */
void print_manual(const struct verb *verb);
void print_program_manual(const struct verb *program, const struct verb *const *verbs);

/*
 * For --suggest: what the last of words[0..count), which follow the verb, could become. Prints a
 * line for each, with any description after a tab, or else the one line ":files" or ":commands".
 * For a word such as --full=dr, they stand for what follows the = sign.
 */
void print_suggestions(const struct verb *verb, int count, char *const *words);
void suggest(const char *typed, const char *word, const char *description);

#endif
