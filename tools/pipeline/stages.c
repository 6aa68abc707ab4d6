/* The options of shmq-run and shmq-work that describe stages, and the stages that they make. */
#include "pipeline/stages.h"

#include <bsd/stdlib.h>
#include <paths.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "common/messages.h"
#include "common/values.h"

enum {
    STDERR_GROUP,
    STDERR_LIVE
};

struct stage_list stages, producers;

static shmq_stage next = SHMQ_STAGE_INIT;
static bool workers_unused, block_given, ok_exit_given, stdin_only, tag;
static int stderr_choice;

/* ---- Options ---- */

static void append(struct stage_list *list, shmq_stage_kind kind, const char *command)
{
    list->stages = must(reallocarray(list->stages, list->count + 1, sizeof *list->stages));
    list->stages[list->count] = next;
    list->stages[list->count].kind = kind;
    list->stages[list->count++].command = command;
}

const char *add_producer(const struct verb_option *option, const char *command)
{
    (void)option;
    append(&producers, SHMQ_STAGE_WORKER, command);
    return NULL;
}

static const char *add_stage(const struct verb_option *option, const char *command)
{
    append(&stages, *(const shmq_stage_kind *)option->target, command);
    workers_unused = false;
    return NULL;
}

void add_program(char *const *words)
{
    static char *name; /* in messages */
    size_t size;

    if (*words == NULL)
        return;
    FILE *text = must(open_memstream(&name, &size));
    for (char *const *word = words; *word != NULL; word++)
        fprintf(text, "%s%s", word == words ? "" : " ", *word);
    fclose(text);
    next.argv = (const char *const *)words;
    append(&stages, SHMQ_STAGE_PROGRAM, must(name));
    workers_unused = false;
}

static const char *set_workers(const struct verb_option *option, const char *text)
{
    size_t digits = strcspn(text, "%");
    bool is_share = strcmp(text + digits, "%") == 0;
    char *number = must(strndup(text, is_share ? digits : strlen(text)));
    uint64_t workers = 0;

    if (parse_number(number, &workers) && is_share)
        workers = MIN(howmany(MIN(workers, UINT32_MAX) * shmq_pipeline_cores(), 100), option->max);
    free(number);
    next.workers = (uint32_t)workers;
    workers_unused = true;
    if (workers < option->min || workers > option->max)
        return "a whole number from 1 to 1024, or a share of the cores such as 50%";
    return NULL;
}

/* The first --block or --ok-exit is for every stage, and a later one for the stages after it. */
static const char *set_block(const struct verb_option *option, const char *text)
{
    const char *expected = set_size(option, text);

    for (size_t i = 0; i < stages.count && !block_given; i++)
        stages.stages[i].block_size = next.block_size;
    block_given = true;
    return expected;
}

static const char *set_ok_exit(const struct verb_option *option, const char *text)
{
    char *list = must(strdup(text));
    const char *invalid = NULL;

    (void)option;
    memset(next.ok_exit, 0, sizeof next.ok_exit);
    next.ok_exit[0] = 1;
    for (char *rest = list; rest != NULL && invalid == NULL;) {
        long long status = strtonum(strsep(&rest, ","), 0, 255, &invalid);
        next.ok_exit[status / 64] |= UINT64_C(1) << status % 64;
    }
    free(list);
    for (size_t i = 0; i < stages.count && !ok_exit_given; i++)
        memcpy(stages.stages[i].ok_exit, next.ok_exit, sizeof next.ok_exit);
    ok_exit_given = true;
    return invalid ? "exit statuses from 0 to 255, such as 0,1" : NULL;
}

const struct verb_option stage_options[] = {
    {"jobs", "N", "processes for each stage after it, or a share of the cores such as 50% (100%)",
     set_workers, .letter = 'j', .min = 1, .max = SHMQ_WORKERS_MAX},
    {"max-args", "N", "give PROGRAM up to N messages at once (1)", set_number, &next.max_args,
     .letter = 'n', .min = 1},
    {"each", "CMD",
     "run CMD once per message, which is its $1 and a record on its stdin: --each sha256sum hashes "
     "a name, and -- sha256sum the file",
     add_stage, .target = &(shmq_stage_kind){SHMQ_STAGE_EACH}},
    {"pipe", "CMD", "run CMD once per block of records, as for grep, awk, jq or gzip", add_stage,
     .target = &(shmq_stage_kind){SHMQ_STAGE_PIPE}},
    {"filter", "CMD", "keep CMD running; it answers each record with exactly one", add_stage,
     .target = &(shmq_stage_kind){SHMQ_STAGE_FILTER}},
    {"worker", "CMD", "keep CMD running; it opens the channels $SHMQ_IN and $SHMQ_OUT itself",
     add_stage, .target = &(shmq_stage_kind){SHMQ_STAGE_WORKER}},
    {"block", "SIZE", "the input of one --pipe job (1M)", set_block, &next.block_size, .min = 1,
     .max = 1 << 30},
    {"stdin-only", NULL, "give --each no $1, so that messages may be binary or large", set_flag,
     .target = &stdin_only},
    {"ok-exit", "LIST",
     "a job's or filter's exit statuses that are success too, such as 0,1 for grep", set_ok_exit,
     .target = NULL},
    {"tag", NULL, "put a job's input and a tab before each line that the last stage prints",
     set_flag, .target = &tag},
    {"stderr", "group|live",
     "show each job's stderr in one piece, or as it comes (group for PROGRAM, else live)",
     set_choice, .target = &stderr_choice},
    {0},
};

/* ---- Completing ---- */

static bool has_stage(shmq_stage_kind kind)
{
    for (size_t i = 0; i < stages.count; i++)
        if (stages.stages[i].kind == kind)
            return true;
    return false;
}

bool runs_jobs(const shmq_stage *stage)
{
    return stage->kind == SHMQ_STAGE_EACH || stage->kind == SHMQ_STAGE_PIPE ||
           stage->kind == SHMQ_STAGE_PROGRAM;
}

/* The shell says what is wrong. It gets the text on stdin, since some run -c's in spite of -n. */
static bool has_bad_syntax(const char *command)
{
    FILE *shell = popen("exec " _PATH_BSHELL " -n", "we"); /* NOLINT(cert-env33-c): a fixed text */

    if (shell == NULL)
        return false;
    fputs(command, shell);

    int status = pclose(shell);
    return status > 0 && WIFEXITED(status) && WEXITSTATUS(status) <= 2;
}

/* Or else every input would be tried, and blamed. */
static int check_syntax(const struct stage_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->stages[i].kind != SHMQ_STAGE_PROGRAM && has_bad_syntax(list->stages[i].command))
            return usage_error("the shell cannot parse: %s", list->stages[i].command);
    return EXIT_SUCCESS;
}

static int check_stages(void)
{
    if (stages.count == 0)
        return usage_error("no stage: give -- PROGRAM, --each, --pipe, --filter or --worker");
    if (block_given && !has_stage(SHMQ_STAGE_PIPE))
        return usage_error("--block is for --pipe, and there is no such stage");
    if (stdin_only && !has_stage(SHMQ_STAGE_EACH))
        return usage_error("--stdin-only is for --each, and there is no such stage");
    if (option_given("max-args") && !has_stage(SHMQ_STAGE_PROGRAM))
        return usage_error("--max-args is for -- PROGRAM, and there is no such stage");

    const shmq_stage *last = &stages.stages[stages.count - 1];
    if (tag && last->kind != SHMQ_STAGE_EACH && last->kind != SHMQ_STAGE_PROGRAM)
        return usage_error("--tag needs -- PROGRAM or --each as the last stage");
    if (option_given("stderr") && !runs_jobs(last) && !has_stage(SHMQ_STAGE_EACH) &&
        !has_stage(SHMQ_STAGE_PIPE))
        return usage_error(
            "--stderr is for -- PROGRAM, --each and --pipe, and there is no such stage");
    /* Not an error, since scripts for release 0.1 may give it. */
    if (ok_exit_given && !has_stage(SHMQ_STAGE_EACH) && !has_stage(SHMQ_STAGE_PIPE) &&
        !has_stage(SHMQ_STAGE_FILTER) && !has_stage(SHMQ_STAGE_PROGRAM))
        report("warning: --ok-exit does not apply to a --worker or a --producer");
    return EXIT_SUCCESS;
}

static void complete_stage(shmq_stage *stage, bool is_last)
{
    bool groups =
        option_given("stderr") ? stderr_choice == STDERR_GROUP : stage->kind == SHMQ_STAGE_PROGRAM;

    if (is_last && workers_unused)
        stage->workers = next.workers;
    if (stage->workers == SHMQ_WORKERS_PER_CORE)
        stage->workers = shmq_pipeline_cores();
    stage->flags = (stdin_only ? SHMQ_STAGE_STDIN_ONLY : 0) |
                   (is_last && tag ? SHMQ_STAGE_TAG : 0) |
                   (groups && runs_jobs(stage) ? SHMQ_STAGE_GROUP_STDERR : 0);
}

int complete_stages(void)
{
    int status = check_stages();

    for (size_t i = 0; i < stages.count; i++)
        complete_stage(&stages.stages[i], i + 1 == stages.count);
    if (status == EXIT_SUCCESS)
        status = check_syntax(&producers);
    return status == EXIT_SUCCESS ? check_syntax(&stages) : status;
}
