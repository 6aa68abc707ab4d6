/* The calls of shmq/save.h. */
#include "object/object.h"
#include "os/options.h"
#include "saving/channel.h"
#include "saving/stream.h"

#include <sys/stat.h>
#include <unistd.h>

static int save_with(int (*write_object)(const char *, struct save *), const char *name, int fd,
                     const shmq_save_options *options)
{
    struct save save = {.options = SHMQ_SAVE_OPTIONS_INIT};
    int rc = options_import(&save.options, sizeof save.options, options);
    if (rc == SHMQ_OK)
        rc = object_check_flags(save.options.flags, SHMQ_SAVE_REMOVE);
    save.removing = save.options.flags & SHMQ_SAVE_REMOVE;
    if (rc == SHMQ_OK && save.removing)
        rc = archive_check_keeps(fd);
    if (rc != SHMQ_OK)
        return rc;
    save.archive.fd = fd;
    rc = write_object(name, &save);
    archive_close(&save.archive, false);
    return rc;
}

int shmq_save(const char *name, int fd, const shmq_save_options *options)
{
    return error_context(save_with(channel_save, name, fd, options), "save", name);
}

int shmq_stream_save(const char *name, int fd, const shmq_save_options *options)
{
    return error_context(save_with(stream_save, name, fd, options), "save stream", name);
}

static int read_object(const char *name, struct restore *restore)
{
    struct saved_origin *origin = &restore->origin;
    record_origin(&restore->archive, origin);
    if (restore->archive.rc != SHMQ_OK)
        return restore->archive.rc;
    /* Somebody else's file must not be refused for a group to which it grants nothing. */
    if (geteuid() != 0 && !(origin->mode & S_IRWXG) && !group_member(origin->group))
        origin->group = SHMQ_OWN_GROUP;
    return (origin->kind == SAVED_CHANNEL ? channel_restore : stream_restore)(name, restore);
}

int shmq_restore(const char *name, int fd, const shmq_restore_options *options)
{
    struct restore restore = {.options = SHMQ_RESTORE_OPTIONS_INIT};
    int rc = options_import(&restore.options, sizeof restore.options, options);
    if (rc == SHMQ_OK)
        rc = archive_open(&restore.archive, fd, true);
    if (rc == SHMQ_OK)
        rc = read_object(name, &restore);
    archive_close(&restore.archive, rc == SHMQ_OK);
    return error_context(rc, "restore", name);
}
