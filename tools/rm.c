/* shmq-rm: removes channels. */
#include <shmq/shmq.h>
#include <stdlib.h>

#include "common/messages.h"
#include "verbs.h"

static bool force;

static int remove_channel(const char *name)
{
    int rc = shmq_remove(name, force ? SHMQ_REMOVE_FORCE : 0);

    if (rc == SHMQ_ENOENT && force)
        return EXIT_SUCCESS;

    int status = exit_code_for(rc, NULL);
    if (rc == SHMQ_ENOENT)
        hint("\"shmq-stat\" lists the channels");
    else if (rc == SHMQ_EBUSY)
        hint("\"shmq-stat %s\" shows what is there; --force removes it all the same", name);
    else if (rc == SHMQ_ECORRUPT || rc == SHMQ_EVERSION)
        hint("--force removes it, with all that it holds");
    return status;
}

static int run_rm(const struct operands *operands)
{
    int worst = EXIT_SUCCESS;

    for (int i = 0; i < operands->count; i++) {
        int status = remove_channel(operands->values[i]);

        if (status > worst)
            worst = status;
    }
    return worst;
}

static const struct verb_option options[] = {
    {"force", NULL,
     "remove it whatever it holds, and pass over a missing one; attached processes get an error",
     set_flag, &force, .letter = 'f'},
    {0},
};

const struct verb rm_verb = {
    .name = "rm",
    .summary = "remove channels",
    .usage = "NAME...",
    .description = "Remove channels and free their memory. It refuses one while processes are "
                   "attached or messages remain, and goes on to the next.",
    .example = "shmq-drain jobs --all --print > left-over.txt && shmq-rm jobs",
    .groups = {{NULL, options}},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = run_rm,
};
