/* Making a program's arguments from a template and records. */
#include "supervisor/system/command_line.h"

#include "os/minmax.h"
#include "supervisor/system/spawn.h"

#include <errno.h>
#include <paths.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* For the program's path, the supervisor's own variables, and a script's interpreter. */
#define HEADROOM_BYTES ((size_t)3 * PATH_MAX)

/* ---- Parts of a path ---- */

static struct span as_it_is(struct span path)
{
    return path;
}

static struct span without_end_slashes(struct span path)
{
    while (path.size > 1 && path.data[path.size - 1] == '/')
        path.size--;
    return path;
}

static struct span last_part(struct span path)
{
    path = without_end_slashes(path);
    const char *slash = path.size > 1 ? memrchr(path.data, '/', path.size) : NULL;
    return slash ? (struct span){slash + 1, path.data + path.size - slash - 1} : path;
}

static struct span folder(struct span path)
{
    size_t size = last_part(path).data - path.data;
    if (size > 0)
        return without_end_slashes((struct span){path.data, size});
    return (struct span){path.size > 0 && path.data[0] == '/' ? "/" : ".", 1};
}

/* The dots that start a name such as .profile or .. begin no extension. */
static struct span without_extension(struct span path)
{
    struct span name = last_part(path);
    for (; name.size > 0 && name.data[0] == '.'; name.size--)
        name.data++;
    const char *dot = memrchr(name.data, '.', name.size);
    return dot ? (struct span){path.data, dot - path.data} : path;
}

static struct span stem(struct span path)
{
    return without_extension(last_part(path));
}

/* ---- Placeholders ---- */

static const struct placeholder {
    const char *text;
    struct span (*part_of)(struct span record);
} placeholders[] = {
    {"{}", as_it_is}, {"{.}", without_extension}, {"{/}", last_part}, {"{//}", folder},
    {"{/.}", stem},
};

static const struct placeholder *placeholder_at(const char *text)
{
    for (size_t i = 0; *text == '{' && i < sizeof placeholders / sizeof *placeholders; i++)
        if (strncmp(text, placeholders[i].text, strlen(placeholders[i].text)) == 0)
            return &placeholders[i];
    return NULL;
}

/* Step over a placeholder and return it, or else over some plain text and set *plain to that. */
static const struct placeholder *next_piece(const char **text, struct span *plain)
{
    const struct placeholder *found = placeholder_at(*text);
    const struct placeholder *doubled = **text == '{' ? placeholder_at(*text + 1) : NULL;
    if (found) {
        *text += strlen(found->text);
    } else if (doubled && (*text)[1 + strlen(doubled->text)] == '}') {
        *plain = (struct span){doubled->text, strlen(doubled->text)};
        *text += plain->size + 2;
    } else {
        *plain = (struct span){*text, 1 + strcspn(*text + 1, "{")};
        *text += plain->size;
    }
    return found;
}

static size_t count_placeholders(const char *text)
{
    size_t count = 0;
    for (struct span plain; *text;)
        count += next_piece(&text, &plain) != NULL;
    return count;
}

bool has_placeholder(const char *text)
{
    return count_placeholders(text) > 0;
}

/* ---- Arguments ---- */

static size_t cost_of(const char *text)
{
    return strlen(text) + 1 + sizeof(char *);
}

struct command_budget command_budget_of(const char *const *template)
{
    struct command_budget budget = {0};
    size_t taken = HEADROOM_BYTES, limit = MIN((size_t)sysconf(_SC_ARG_MAX), ARGUMENTS_MAX_BYTES);
    for (char **entry = environ; entry && *entry; entry++)
        taken += cost_of(*entry);
    for (; *template; template ++) {
        size_t uses = count_placeholders(*template);
        budget.per_byte += uses;
        *(uses ? &budget.per_record : &taken) += cost_of(*template);
    }
    if (budget.per_byte == 0)
        budget = (struct command_budget){.per_record = cost_of(""), .per_byte = 1};
    budget.available = limit - MIN(taken, limit);
    return budget;
}

/* Strings, one after another. */
struct words {
    struct bytes text;
    size_t count;
    bool failed;
};

static void add_word(struct words *words, const char *template, struct span record)
{
    while (*template) {
        struct span piece;
        const struct placeholder *placeholder = next_piece(&template, &piece);
        if (placeholder)
            piece = placeholder->part_of(record);
        words->failed |= !bytes_append(&words->text, piece.data, piece.size);
    }
    words->failed |= !bytes_append(&words->text, "", 1);
    words->count++;
}

static char **to_argv(const struct words *words)
{
    char **argv = malloc((words->count + 1) * sizeof *argv + words->text.size);
    if (!argv)
        return NULL;
    char *next = memcpy(argv + words->count + 1, words->text.data, words->text.size);
    for (size_t i = 0; i < words->count; i++, next += strlen(next) + 1)
        argv[i] = next;
    argv[words->count] = NULL;
    return argv;
}

char **command_line_make(const char *const *template, const struct span *records, size_t count)
{
    struct words words = {0};
    bool is_placed = false;
    add_word(&words, *template, records[0]);
    while (*++template) {
        bool repeats = has_placeholder(*template);
        for (size_t i = 0; i < (repeats ? count : 1); i++)
            add_word(&words, *template, records[i]);
        is_placed |= repeats;
    }
    for (size_t i = 0; i < count && !is_placed; i++)
        add_word(&words, "{}", records[i]);
    char **argv = words.failed ? NULL : to_argv(&words);
    bytes_free(&words.text);
    return argv;
}

/* ---- The program ---- */

static bool is_program(const char *path)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return false;
    errno = EACCES;
    return S_ISREG(file.st_mode) && eaccess(path, X_OK) == 0;
}

bool program_find(const char *name, char path[PATH_MAX])
{
    if (strchr(name, '/')) {
        snprintf(path, PATH_MAX, "%s", name);
        return is_program(name);
    }
    int error = ENOENT;
    for (const char *folders = getenv("PATH") ?: _PATH_DEFPATH;; folders++) {
        int length = strcspn(folders, ":");
        snprintf(path, PATH_MAX, "%.*s/%s", length ?: 1, length ? folders : ".", name);
        if (is_program(path))
            return true;
        if (errno == EACCES && access(path, F_OK) == 0)
            error = EACCES;
        folders += length;
        if (!*folders)
            break;
    }
    errno = error;
    return false;
}
