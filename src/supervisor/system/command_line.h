/* Making a program's arguments from a template and records. */
#ifndef SHMQ_SUPERVISOR_COMMAND_LINE_H
#define SHMQ_SUPERVISOR_COMMAND_LINE_H

#include "os/bytes.h"

#include <limits.h>

/* A template is an argv whose arguments may hold placeholders: see shmq_stage. */

bool has_placeholder(const char *text);

/* Search $PATH as execvp() does. False is a failure that errno explains. */
bool program_find(const char *name, char path[PATH_MAX]);

/* The most that a template's arguments take of the system's limit, and what that leaves them. */
struct command_budget {
    size_t available;
    size_t per_record, per_byte;
};

struct command_budget command_budget_of(const char *const *template);

static inline bool command_fits(const struct command_budget *budget, size_t records, size_t bytes)
{
    return records * budget->per_record + bytes * budget->per_byte <= budget->available;
}

/* An argv, to be freed with one call. No record may hold a NUL. NULL if memory ran out. */
char **command_line_make(const char *const *template, const struct span *records, size_t count);

#endif
