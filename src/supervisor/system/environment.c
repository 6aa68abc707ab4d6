/* A child's environment: the supervisor's, with a few variables set or taken out. */
#include "supervisor/system/environment.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void variables_add(struct variables *variables, const char *format, ...)
{
    assert(variables->count < VARIABLES_MAX);
    va_list args;
    va_start(args, format);
    vsnprintf(variables->entries[variables->count++], sizeof *variables->entries, format, args);
    va_end(args);
}

static bool is_replaced(const char *entry, const struct variables *variables)
{
    for (size_t i = 0; i < variables->count; i++) {
        const char *ours = variables->entries[i];
        size_t length = *ours == *entry ? strcspn(ours, "=") : 0;
        if (length > 0 && strncmp(entry, ours, length) == 0 && entry[length] == '=')
            return true;
    }
    return false;
}

char **environment_make(struct variables *variables)
{
    size_t inherited = 0, kept = 0;
    while (environ && environ[inherited])
        inherited++;
    char **entries = calloc(inherited + variables->count + 1, sizeof *entries);
    if (!entries)
        return NULL;
    for (size_t i = 0; i < inherited; i++)
        if (!is_replaced(environ[i], variables))
            entries[kept++] = environ[i];
    for (size_t i = 0; i < variables->count; i++)
        if (strchr(variables->entries[i], '='))
            entries[kept++] = variables->entries[i];
    return entries;
}
