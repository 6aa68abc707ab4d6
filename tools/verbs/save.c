/* shmq-save: writes a channel or a stream to a file, and may then remove it. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <shmq/save.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/messages.h"
#include "verbs/verbs.h"

enum {
    EITHER = -1,
    ONLY_CHANNEL,
    ONLY_STREAM,
};

static bool removing;
static int kind = EITHER;
static const char *output;

/* The file that is written beside the output, and takes its name once it is whole. */
struct draft {
    char path[PATH_MAX];
    bool is_renamed;
    int error; /* from renaming it */
};

static int rename_draft(void *context)
{
    struct draft *draft = context;
    char *path = must(strdup(output));
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    draft->is_renamed = folder >= 0 && rename(draft->path, output) == 0;
    if (!draft->is_renamed || fsync(folder) != 0)
        draft->error = errno;
    if (folder >= 0)
        close(folder);
    free(path);
    return draft->error ? SHMQ_ESYSTEM : SHMQ_OK;
}

static int cannot_write(const char *cause)
{
    report("cannot write \"%s\": %s", output, cause);
    return EXIT_FAILURE;
}

static int save_to(const char *name, int fd, struct draft *draft)
{
    shmq_save_options options = {sizeof options, removing ? SHMQ_SAVE_REMOVE : 0,
                                 draft != NULL ? rename_draft : NULL, draft};
    int rc = kind == ONLY_STREAM ? SHMQ_ENOENT : shmq_save(name, fd, &options);
    bool is_stream = rc == SHMQ_ENOENT && kind != ONLY_CHANNEL;

    if (is_stream)
        rc = shmq_stream_save(name, fd, &options);
    if (rc == SHMQ_OK)
        return EXIT_SUCCESS;
    if (rc == SHMQ_ENOENT && kind == EITHER)
        report("cannot save \"%s\": there is no such channel or stream", name);
    else if (draft != NULL && draft->error)
        cannot_write(strerror(draft->error));
    else
        report("%s", shmq_last_error());

    if (rc == SHMQ_ENOENT)
        hint("\"shmq-stat\" lists the channels and streams");
    else if (removing)
        hint("it was not removed%s",
             is_stream && rc != SHMQ_EINVAL
                 ? ", but may be closed to sends until it has been saved and restored"
                 : "");
    return rc == SHMQ_EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}

static int save_to_output(const char *name)
{
    struct draft draft = {0};
    struct stat status;

    if (lstat(output, &status) == 0 && !S_ISREG(status.st_mode))
        return cannot_write("it is not a plain file; redirect stdout to it instead");
    if (snprintf(draft.path, sizeof draft.path, "%s.XXXXXX", output) >= (int)sizeof draft.path)
        return cannot_write(strerror(ENAMETOOLONG));

    int fd = mkostemp(draft.path, O_CLOEXEC);
    if (fd < 0)
        return cannot_write(strerror(errno));

    int code = save_to(name, fd, &draft);
    if (!draft.is_renamed)
        unlink(draft.path);
    close(fd);
    return code;
}

static int run_save(const struct operands *operands)
{
    signal(SIGXFSZ, SIG_IGN);
    if (removing)
        signal(SIGPIPE, SIG_IGN); /* so that it can say that nothing was removed */
    if (output != NULL && strcmp(output, "-") != 0)
        return save_to_output(operands->values[0]);
    if (isatty(STDOUT_FILENO))
        return usage_error("the file is not text: redirect stdout, or give --output");
    return save_to(operands->values[0], STDOUT_FILENO, NULL);
}

static const struct verb_option options[] = {
    {"remove", NULL, "let no more be sent, and remove it once the file is safe", set_flag,
     .target = &removing},
    {"output", "FILE", "write this file, which is replaced only by a whole one; - is stdout (-)",
     set_only_file, &output, .letter = 'o'},
    {"kind", "channel|stream", "only this kind; otherwise NAME is the first that has it",
     set_choice, .target = &kind},
    {0},
};

const struct verb save_verb = {
    .name = "save",
    .summary = "write a channel or a stream to a file",
    .usage = "NAME",
    .description =
        "Write all of a channel or a stream to stdout, for shmq-restore: its settings, messages, "
        "dead letters, delays, totals and subscriptions.\n"
        "Alone it changes nothing and holds nobody up. Under traffic the file has every message "
        "that was there at the start and is still unacked at the end.\n"
        "With --remove, every send that succeeded is in the file or was acked, and attached "
        "processes then get an error. A file is safe once it is synced, and a pipe once it has "
        "been read to its end. If the save is killed before that, run it again.",
    .example = "shmq-save jobs --remove --output jobs.saved\n"
               "shmq-restore jobs --capacity 100000 < jobs.saved",
    .groups = {{NULL, options}},
    .min_operands = 1,
    .max_operands = 1,
    .run = run_save,
};
