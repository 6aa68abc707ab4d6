/* shmq-rm: removes channels, streams, topics and limiters. */
#include <shmq/limit.h>
#include <shmq/stream.h>
#include <shmq/topic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/kinds.h"
#include "common/messages.h"
#include "verbs/verbs.h"

static bool forced, orphans, dry_run;
static int chosen_kind = KIND_ANY;

static int remove_named(const char *name, enum kind kind, bool force)
{
    static int (*const removers[KINDS])(const char *, unsigned) = {
        shmq_remove, shmq_topic_remove, shmq_limiter_remove, shmq_stream_remove};
    unsigned flags = force ? SHMQ_REMOVE_FORCE : 0;

    if (kind != KIND_ANY)
        return removers[kind](name, flags);

    int rc = SHMQ_ENOENT;
    for (int each = 0; each < KINDS && rc == SHMQ_ENOENT; each++)
        rc = removers[each](name, flags);
    return rc;
}

static int remove_one(const char *name, enum kind kind, bool force)
{
    int rc = remove_named(name, kind, force);

    if (rc == SHMQ_ENOENT && force)
        return EXIT_SUCCESS;

    if (rc == SHMQ_ENOENT && kind == KIND_ANY)
        report("cannot remove \"%s\": there is no such channel, topic, limiter or stream", name);
    else if (rc != SHMQ_OK && rc != SHMQ_EINVAL)
        report("%s", shmq_last_error());

    int status = rc == SHMQ_OK || rc == SHMQ_EINVAL ? exit_code_for(rc, NULL) : EXIT_FAILURE;
    if (rc == SHMQ_ENOENT)
        hint("\"shmq-stat\" lists the %ss", kind_name(kind == KIND_ANY ? KIND_CHANNEL : kind));
    else if (rc == SHMQ_EBUSY)
        hint("\"shmq-stat %s\" shows what is there; --force removes it all the same", name);
    else if (rc == SHMQ_ECORRUPT || rc == SHMQ_EVERSION)
        hint("--force removes it, with all that it holds");
    return status;
}

int remove_objects(char **names, enum kind kind, bool force)
{
    int worst = EXIT_SUCCESS;

    for (; *names != NULL; names++) {
        int status = remove_one(*names, kind, force);

        if (status > worst)
            worst = status;
    }
    return worst;
}

static int print_orphan(void *context, const char *name, uint64_t bytes)
{
    char *safe_name = escaped(name, strlen(name));

    (void)context;
    printf("%s\t%s\n", safe_name, size_text(bytes).text);
    free(safe_name);
    return SHMQ_OK;
}

static int remove_orphans(const struct operands *operands)
{
    if (operands->count > 0 || forced || chosen_kind != KIND_ANY)
        return usage_error("--orphans takes no name, and no option but --dry-run");

    int rc = shmq_remove_orphans(dry_run ? SHMQ_ORPHANS_DRY_RUN : 0, print_orphan, NULL);
    return rc == SHMQ_OK ? finish_stdout() : exit_code_for(rc, NULL);
}

static int run_rm(const struct operands *operands)
{
    if (orphans)
        return remove_orphans(operands);
    if (dry_run)
        return usage_error("--dry-run goes with --orphans");
    if (operands->count == 0)
        return usage_error("expected NAME..., or --orphans");
    return remove_objects(operands->values, chosen_kind, forced);
}

static const struct verb_option options[] = {
    {"force", NULL,
     "remove it whatever it holds, and pass over a missing one; attached processes get an error",
     set_flag, &forced, .letter = 'f'},
    KIND_OPTION(&chosen_kind),
    {"orphans", NULL, "remove the temporary channels of processes that have gone, and list them",
     set_flag, .target = &orphans},
    {"dry-run", NULL, "with --orphans: only list them", set_flag, .target = &dry_run},
    {0},
};

const struct verb rm_verb = {
    .name = "rm",
    .summary = "remove channels, streams, topics or limiters",
    .usage = "NAME...\n--orphans",
    .description = "Remove channels and free their memory. It refuses one while processes are "
                   "attached or messages remain, and goes on to the next.\n"
                   "It also removes limiters, and streams and topics as their own verbs do.\n"
                   "An orphan is a channel that a program made for its own use, such as a killed "
                   "run's, and that no process has a use for any more. --orphans takes your own, "
                   "or everybody's for root. It never takes a channel that a person named.",
    .example = "shmq-drain jobs --all --print > left-over.txt && shmq-rm jobs",
    .groups = {{NULL, options}},
    .max_operands = ANY_NUMBER,
    .run = run_rm,
};
