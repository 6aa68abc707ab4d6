/*
 * Saving a channel or a stream to a file, and making it again from one: with other settings, in a
 * newer format, after a reboot or on another machine. shmq.h's rules on errors and growth apply.
 *
 * The file has the settings and permissions, every message with all that is known of it, the
 * totals, how it ended, the records of forwards and producers, and a stream's durable
 * subscriptions. Delays and times to live stand still while they are in the file.
 *
 * fd may be a file, a pipe or a socket. It is used from where it stands, and is left open. The
 * calls wait for it as write(2) and read(2) do, and writing to a closed pipe raises SIGPIPE.
 */
#ifndef SHMQ_SAVE_H
#define SHMQ_SAVE_H

#include <shmq/stream.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum {
    SHMQ_SAVE_REMOVE = 1 << 0,
};

typedef struct shmq_save_options {
    uint32_t struct_size;
    uint32_t flags;
    /* Called, unless NULL, once the file is whole and synced and before anything is removed: the
     * place to rename it. A negative result ends the save and is returned. It must not use shmq. */
    int (*on_saved)(void *context);
    void *context;
} shmq_save_options;

#define SHMQ_SAVE_OPTIONS_INIT                                                                     \
    {                                                                                              \
        sizeof(shmq_save_options), 0, NULL, NULL                                                   \
    }

/*
 * Write the channel to fd. It needs only read permission, takes no lock and changes nothing, except
 * that it first makes any repair that a death has left owing. Under traffic the file has every
 * message that was there when the save began and was not acked or freed before the save ended. So
 * what happens meanwhile may happen again after a restore.
 *
 * With SHMQ_SAVE_REMOVE the file is exact. Sends and receives wait, leases are taken back, and once
 * the file is safe the channel is aborted and removed. A file is safe when it is synced, a pipe
 * when it has been read to its end, and a socket when all is written. If the call fails or the
 * caller dies before that, the channel goes on with all its messages. After that a death can leave
 * it aborted with its name; a file that is saved from it then does not have that abort.
 *
 * Returns SHMQ_OK, SHMQ_ENOENT, SHMQ_EACCES, SHMQ_EBUSY, or SHMQ_ENOSPC or SHMQ_ESYSTEM for fd.
 * SHMQ_SAVE_REMOVE gives SHMQ_EINVAL for a device that keeps nothing, such as /dev/null.
 */
int shmq_save(const char *name, int fd, const shmq_save_options *options);

/*
 * The same for a stream. SHMQ_SAVE_REMOVE begins by completing it with an error, which no file has.
 * So a failure or a death leaves it whole but closed to sends, until it is saved and restored.
 * Acks that come after their subscription was written are not in the file.
 */
int shmq_stream_save(const char *name, int fd, const shmq_save_options *options);

typedef struct shmq_restore_options {
    uint32_t struct_size;
    uint32_t unused_;
    /* The one for the file's kind, unless NULL, may change the saved settings. A channel's format
     * comes as 0, the newest. A negative result ends the restore and is returned. */
    int (*adjust_channel)(void *context, shmq_config *config);
    int (*adjust_stream)(void *context, shmq_stream_config *config);
    void *context;
} shmq_restore_options;

#define SHMQ_RESTORE_OPTIONS_INIT                                                                  \
    {                                                                                              \
        sizeof(shmq_restore_options), 0, NULL, NULL, NULL                                          \
    }

/*
 * Make the channel or the stream that fd holds, under this name. It appears whole or not at all,
 * also if the caller dies. Messages that were leased are redeliveries. It keeps its identity, so do
 * not forward or bridge from two copies of one channel to the same place. Root gives it its saved
 * owner. A pipe's last byte is taken only once it has appeared, so a removing save at the other end
 * removes nothing unless this succeeds.
 *
 * Returns what shmq_create() does or, with nothing made:
 *   SHMQ_ECORRUPT  the file is short, damaged or not a saved one
 *   SHMQ_EVERSION  a newer shmq wrote it
 *   SHMQ_ETOOBIG   the changed settings cannot hold what was saved. A smaller stream may leave out
 *                  old messages that all of its subscriptions have acked
 */
int shmq_restore(const char *name, int fd, const shmq_restore_options *options);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
