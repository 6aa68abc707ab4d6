/* The entries that a puller answers for, in a form that survives it. */
#include "bridge/ledger.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <search.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bridge/retry.h"

#define PREFIX           "shmq-bridge."
#define OPEN_FLAGS       (O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
#define LOCK_PATIENCE_NS SHMQ_MS(1000) /* for a puller that was just killed to be gone */

enum {
    LEDGER_VERSION = 1,
    LINES_MAX = 1 << 16,
};

struct ledger_file {
    uint64_t version;
    uint64_t identity; /* of the channel that the tickets are for */
    struct line lines[];
};
static_assert(sizeof(struct line) == 40, "layout changed: raise LEDGER_VERSION");

static size_t file_bytes(const struct ledger *ledger)
{
    return sizeof(struct ledger_file) + ledger->limit * sizeof(struct line);
}

/* The channel's name, and an FNV-1a hash of all else that sets one puller apart from another. */
static char *file_path(void)
{
    char *key = text_of("%s\n%" PRIu64 "\n%s\n%s\n%s", job.address.shown, job.address.database,
                        job.stream, job.group, job.consumer);
    uint64_t hash = 0xcbf29ce484222325;

    for (const char *at = key; *at != '\0'; at++)
        hash = (hash ^ (unsigned char)*at) * 0x100000001b3;
    free(key);
    return text_of("%s/" PREFIX "%s.%016" PRIx64, shmq_directory(), job.channel, hash);
}

/* Returns NULL or the problem. A puller removes the file before it lets go of the lock. */
static const char *open_and_lock(struct ledger *ledger)
{
    for (int64_t began_ns = clock_now_ns(); clock_now_ns() - began_ns < LOCK_PATIENCE_NS;) {
        struct stat file;

        ledger->fd = open(ledger->path, OPEN_FLAGS | O_CREAT, 0600);
        if (ledger->fd < 0)
            return strerror(errno);
        bool locked = flock(ledger->fd, LOCK_EX | LOCK_NB) == 0;
        if (fstat(ledger->fd, &file) != 0)
            return strerror(errno);
        if (file.st_uid != geteuid())
            return "it belongs to another user";
        if (locked && file.st_nlink > 0)
            return NULL;
        close(ledger->fd);
        ledger->fd = -1;
        pause_for(SHMQ_MS(10));
    }
    return "the same puller is running already; a second one needs its own --consumer";
}

/* Returns NULL or the problem. */
static const char *map_file(struct ledger *ledger, uint64_t identity)
{
    errno = posix_fallocate(ledger->fd, 0, (off_t)file_bytes(ledger));
    if (errno != 0)
        return strerror(errno);
    struct ledger_file *file =
        mmap(NULL, file_bytes(ledger), PROT_READ | PROT_WRITE, MAP_SHARED, ledger->fd, 0);
    if (file == MAP_FAILED)
        return strerror(errno);

    if (file->version != LEDGER_VERSION || file->identity != identity) {
        memset(file, 0, file_bytes(ledger));
        atomic_signal_fence(memory_order_seq_cst); /* a death leaves it to be wiped again */
        *file = (struct ledger_file){LEDGER_VERSION, identity};
    }
    ledger->file = file;
    return NULL;
}

static int by_id(const void *left, const void *right)
{
    const struct entry_id *a = left, *b = right;

    if (a->ms != b->ms)
        return a->ms < b->ms ? -1 : 1;
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

static int by_message(const void *left, const void *right)
{
    uint64_t a = ((const struct held *)left)->line->ticket.id;
    uint64_t b = ((const struct held *)right)->line->ticket.id;

    return (a > b) - (a < b);
}

static void enter(struct ledger *ledger, struct held *held, struct entry_id id)
{
    held->id = id;
    must(tsearch(held, &ledger->by_id, by_id));
    TAILQ_INSERT_TAIL(&ledger->held, held, list);
    ledger->count++;
}

static void load(struct ledger *ledger)
{
    TAILQ_INIT(&ledger->held);
    TAILQ_INIT(&ledger->unused);
    ledger->all = must(calloc(ledger->limit, sizeof *ledger->all));
    for (size_t i = 0; i < ledger->limit; i++)
        ledger->all[i].line = &ledger->file->lines[i];
    qsort(ledger->all, ledger->limit, sizeof *ledger->all, by_message);

    for (struct held *held = ledger->all; held < ledger->all + ledger->limit; held++) {
        if (was_sent(held) && ledger_find(ledger, held->line->entry) == NULL) {
            enter(ledger, held, held->line->entry);
        } else {
            held->line->ticket.id = 0;
            TAILQ_INSERT_TAIL(&ledger->unused, held, list);
        }
    }
}

bool ledger_open(struct ledger *ledger, const shmq_writer *writer)
{
    const shmq_config *config = shmq_writer_config(writer);

    *ledger = (struct ledger){
        .limit = MIN(config->capacity + config->spare_slots, LINES_MAX),
        .path = file_path(),
    };
    const char *problem = open_and_lock(ledger);
    if (problem == NULL)
        problem = map_file(ledger, shmq_writer_identity(writer));
    if (problem == NULL) {
        load(ledger);
        return true;
    }
    report("cannot keep track of \"%s\" in %s: %s", job.stream, ledger->path, problem);
    if (ledger->fd >= 0)
        close(ledger->fd);
    free(ledger->path);
    return false;
}

static void free_reason(void *held)
{
    free(((struct held *)held)->reason);
}

void ledger_close(struct ledger *ledger, bool keep)
{
    if (!keep)
        unlink(ledger->path);
    tdestroy(ledger->by_id, free_reason);
    munmap(ledger->file, file_bytes(ledger));
    close(ledger->fd);
    free(ledger->all);
    free(ledger->path);
}

/* It takes the lock first, as a puller that removes its own does. */
static void remove_if_orphan(int folder, const char *name)
{
    const char *start = name + strlen(PREFIX);
    char *channel = must(strndup(start, (size_t)(strrchr(start, '.') - start)));
    int fd = openat(folder, name, OPEN_FLAGS);
    shmq_status *status = NULL;
    struct stat file;

    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &file) == 0 &&
        file.st_uid == geteuid() && file.st_nlink > 0 &&
        shmq_stat(channel, 0, &status) == SHMQ_ENOENT)
        unlinkat(folder, name, 0);
    if (fd >= 0)
        close(fd);
    shmq_status_free(status);
    free(channel);
}

void ledger_remove_orphans(void)
{
    DIR *folder = opendir(shmq_directory());

    if (folder == NULL)
        return;
    for (const struct dirent *file; (file = readdir(folder)) != NULL;)
        if (fnmatch(PREFIX "*.????????????????", file->d_name, 0) == 0)
            remove_if_orphan(dirfd(folder), file->d_name);
    closedir(folder);
}

struct held *ledger_find(const struct ledger *ledger, struct entry_id id)
{
    struct held **node = tfind(&id, &ledger->by_id, by_id);

    return node != NULL ? *node : NULL;
}

struct held *ledger_add(struct ledger *ledger, struct entry_id id)
{
    struct held *held = TAILQ_FIRST(&ledger->unused);

    assert(held != NULL);
    TAILQ_REMOVE(&ledger->unused, held, list);
    enter(ledger, held, id);
    return held;
}

void ledger_record(struct ledger *ledger, struct held *held, shmq_ticket ticket, size_t size)
{
    uint64_t id = ticket.id;

    ticket.id = 0;
    *held->line = (struct line){held->id, ticket};
    atomic_signal_fence(memory_order_seq_cst);
    held->line->ticket.id = id; /* COMMIT. After a death before this, the entry is sent again. */
    held->sent_here = true;
    held->size = size;
    ledger->bytes += size;
}

void ledger_remove(struct ledger *ledger, struct held *held)
{
    held->line->ticket.id = 0;
    tdelete(held, &ledger->by_id, by_id);
    TAILQ_REMOVE(&ledger->held, held, list);
    ledger->count--;
    ledger->bytes -= held->size;
    free(held->reason);
    *held = (struct held){.line = held->line};
    TAILQ_INSERT_HEAD(&ledger->unused, held, list);
}
