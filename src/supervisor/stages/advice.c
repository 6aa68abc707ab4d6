/* Warnings of mistakes that would otherwise do their harm with exit status 0. */
#include "supervisor/stages/advice.h"

#include "os/saved_list.h"

#include <inttypes.h>

/* Whether the shell would put $1 into this command. That of awk '{print $1}' is not the shell's. */
static bool names_argument(const char *command)
{
    char quote = '\0';
    for (const char *at = command; *at; at++) {
        if (quote == '\'') {
            quote = *at == quote ? '\0' : quote;
        } else if (*at == '\\' && at[1]) {
            at++;
        } else if (*at == '"' || (*at == '\'' && !quote)) {
            quote = quote ? '\0' : *at;
        } else if (*at == '$') {
            char name = at[1 + (at[1] == '{')];
            if (name == '1' || name == '@' || name == '*')
                return true;
        }
    }
    return false;
}

static bool is_shell(const char *word)
{
    static const char *const shells[] = {"sh",  "ash",  "bash", "dash", "zsh",
                                         "ksh", "mksh", "csh",  "tcsh", "fish"};
    for (size_t i = 0; i < sizeof shells / sizeof *shells; i++)
        if (strcmp(basename(word), shells[i]) == 0)
            return true;
    return false;
}

/* The script among a shell's arguments: the first word that is no option, if one option is -c. */
static const char *script_of(const char *const *words)
{
    bool has_script = false;
    for (size_t values = 0; *words; words++) {
        const char *word = *words;
        if (values > 0) {
            values--;
        } else if (word[0] != '-' && word[0] != '+') {
            break;
        } else if (strcmp(word, "--") == 0 || strcmp(word, "-") == 0) {
            words++;
            break;
        } else if (word[1] == '-') {
            values = strcmp(word, "--rcfile") == 0 || strcmp(word, "--init-file") == 0;
        } else {
            has_script |= strchr(word, 'c') != NULL;
            for (; *word; word++)
                values += *word == 'o' || *word == 'O';
        }
    }
    return has_script ? *words : NULL;
}

/* Whether a shell's script has a placeholder. The shell may follow a program such as env. */
static bool splices_into_script(const char *const *argv)
{
    for (; *argv; argv++)
        if (is_shell(*argv) && has_placeholder(script_of(argv + 1) ?: ""))
            return true;
    return false;
}

void advise_on_command(const struct stage *stage)
{
    const shmq_stage *plan = &stage->plan;
    if (plan->kind == SHMQ_STAGE_PROGRAM && splices_into_script(plan->argv))
        stage_warn(stage, 0,
                   "warning: the shell will run each input as part of its script; "
                   "write sh -c '... \"$1\"' sh {} to keep inputs as data");
    if (plan->kind == SHMQ_STAGE_EACH && stage_takes_arguments(stage) &&
        has_placeholder(plan->command) && !names_argument(plan->command))
        stage_warn(stage, 0,
                   "warning: {} is not replaced in a shell command; "
                   "write \"$1\", or use the form with no shell: -- PROGRAM {}");
}

/* What is suspicious about a line that is to be an argument, or NULL. */
static const char *flaw_of(struct span line, bool is_program)
{
    if (line.size == 0)
        return "is an empty line";
    bool has_return = memchr(line.data, '\r', line.size);
    if (has_byte_order_mark(line))
        return has_return ? "has a byte-order mark (BOM) and a carriage return (CRLF)"
                          : "has a byte-order mark (BOM)";
    if (has_return)
        return "has a carriage return, as in a file saved with CRLF";
    return is_program && line.data[line.size - 1] == ' ' ? "ends with a space" : NULL;
}

void advise_on_argument(struct stage *stage, const struct task *task, size_t index)
{
    bool is_program = stage->plan.kind == SHMQ_STAGE_PROGRAM;
    if (stage->format != FORMAT_LINE || (!is_program && stage != stage->run->first))
        return;
    const char *flaw = flaw_of(task_payload(task, index), is_program);
    if (flaw && stage_first_warns(stage, WARNING_SAVED_LIST))
        stage_warn(stage, 0, "warning: message %" PRIu64 " %s, and is passed on as it is%s",
                   task_records(task)[index].id, flaw,
                   !is_program && stage->run->feeder.sender
                       ? "; the form -- PROGRAM {} cleans such lists"
                       : "");
}

void advise_on_stdin(struct child *child, const struct task *task)
{
    struct stage *stage = child->stage;
    if (stage->plan.kind != SHMQ_STAGE_EACH || !stage_takes_arguments(stage) ||
        stage->warned & WARNING_STDIN_READ || !names_argument(stage->plan.command) ||
        fd_unread(child->stdin_fd) + child->unwritten == task->input.size)
        return;
    stage->warned |= WARNING_STDIN_READ;
    stage_warn(stage, 0,
               "warning: it names $1 and also read its stdin, which holds the same input, "
               "perhaps as key presses; add </dev/null, or use the form -- PROGRAM {}");
}
