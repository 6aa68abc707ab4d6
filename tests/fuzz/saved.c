/*
 * The reader of saved files. An input is a list of changes to the contents of a frozen file, which
 * is then given good checksums. What is refused must leave nothing. What is accepted must be a
 * sound channel or stream, which can be saved and restored again.
 */
#include "fuzz/fuzz.h"
#include "os/minmax.h"
#include "saving/archive.h"

#include <fcntl.h>
#include <shmq/save.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CONTENTS_MAX = 4096,
    CHANGES_MAX = 8,
};

static char name[32];

static size_t read_fixture(bool is_stream, unsigned char contents[CONTENTS_MAX])
{
    int fd = open(is_stream ? FIXTURES "/stream" : FIXTURES "/channel", O_RDONLY | O_CLOEXEC);
    struct archive a;
    size_t size = CONTENTS_MAX / 2;
    REQUIRE(archive_open(&a, fd, true) == SHMQ_OK && archive_window(&a, &size));
    archive_bytes(&a, contents, size);
    REQUIRE(archive_finish(&a) == SHMQ_OK);
    archive_close(&a, true);
    close(fd);
    return size;
}

static int changed_file(struct input input)
{
    unsigned char contents[CONTENTS_MAX];
    uint8_t first = next_byte(&input);
    size_t size = read_fixture(first & 1, contents);
    for (int left = first / 2 % CHANGES_MAX; left > 0; left--) {
        size_t at = (size_t)next_byte(&input) << 8;
        at = (at | next_byte(&input)) % size;
        uint8_t how = next_byte(&input);
        size_t inserted = how < 192 ? 0 : how % 12;
        memmove(contents + at + inserted, contents + at, size - at);
        memset(contents + at, 0xff, inserted); /* which makes a number larger */
        size += inserted;
        contents[at + inserted] = how % 2 ? next_byte(&input) : next_byte(&input) % 4;
    }
    int fd = memfd_create("saved", MFD_CLOEXEC);
    struct archive a;
    archive_open(&a, fd, false);
    archive_bytes(&a, contents, size);
    REQUIRE(archive_finish(&a) == SHMQ_OK);
    archive_close(&a, false);
    return fd;
}

/* These keep a changed file from taking the machine's memory, or from giving the segment away. */
static int limit_channel(void *context, shmq_config *c)
{
    c->mode = 0600;
    c->group = SHMQ_OWN_GROUP;
    c->memory = MIN(c->memory - 1, 1 << 16) + 1;
    c->spare_slots = MIN(c->spare_slots - 1, 64) + 1;
    c->capacity = MIN(c->capacity, 64);
    c->max_delayed = MIN(c->max_delayed, 64);
    c->max_participants = MIN(c->max_participants, 8);
    return SHMQ_OK;
}

static int limit_stream(void *is_stream, shmq_stream_config *c)
{
    *(bool *)is_stream = true;
    c->mode = 0600;
    c->group = SHMQ_OWN_GROUP;
    c->memory = MIN(c->memory - 1, 1 << 16) + 1;
    c->capacity = MIN(c->capacity, 64);
    return SHMQ_OK;
}

static int restore(int fd, bool *is_stream)
{
    shmq_restore_options options = {sizeof options, 0, limit_channel, limit_stream, is_stream};
    REQUIRE(lseek(fd, 0, SEEK_SET) == 0);
    int rc = shmq_restore(name, fd, &options);
    close(fd);
    return rc;
}

static void check_channel(void)
{
    shmq_status *status;
    REQUIRE(shmq_stat(name, 0, &status) == SHMQ_OK && status->damaged == 0);
    shmq_status_free(status);
    shmq_reader *r;
    shmq_msg msg;
    int rc = shmq_reader_open(name, NULL, &r);
    if (rc == SHMQ_OK) {
        while ((rc = shmq_recv(r, &msg, SHMQ_NOWAIT)) == SHMQ_OK)
            shmq_ack(r, &msg);
        shmq_reader_close(r);
    }
    REQUIRE(rc == SHMQ_ETIMEDOUT || rc == SHMQ_ECLOSED || rc == SHMQ_EFAILED);
}

static void check_stream(void)
{
    shmq_stream_status *status;
    REQUIRE(shmq_stream_stat(name, 0, &status) == SHMQ_OK);
    shmq_stream_status_free(status);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    snprintf(name, sizeof name, "fuzz-%d", (int)getpid());
    bool is_stream = false;
    if (restore(changed_file((struct input){data, size}), &is_stream) == SHMQ_OK) {
        int fd = memfd_create("saved", MFD_CLOEXEC);
        shmq_save_options removing = {sizeof removing, SHMQ_SAVE_REMOVE, NULL, NULL};
        REQUIRE((is_stream ? shmq_stream_save : shmq_save)(name, fd, &removing) == SHMQ_OK);
        REQUIRE(restore(fd, &is_stream) == SHMQ_OK);
        (is_stream ? check_stream : check_channel)();
        REQUIRE((is_stream ? shmq_stream_unlink : shmq_unlink)(name) == SHMQ_OK);
    }
    REQUIRE(shmq_unlink(name) == SHMQ_ENOENT && shmq_stream_unlink(name) == SHMQ_ENOENT);
    return 0;
}
