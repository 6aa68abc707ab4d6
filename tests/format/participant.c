/*
 * A writer or a reader that works until it is killed, and keeps account in a ledger that
 * test_release.py maps too. It uses only what release 0.1 has, and is built against both libraries.
 *
 * Usage: participant write|read NAME LEDGER PLACE
 */
#include <err.h>
#include <fcntl.h>
#include <shmq/shmq.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PLACES = 8,
    BATCH = 4,
    LARGEST = 9000, /* copied with no lock held */
    SENT = 1,       /* the bits of a mark */
    RECEIVED = 2,
};

struct ledger {
    _Atomic uint64_t drawn;         /* how many numbers writers have taken for messages */
    _Atomic uint64_t repeats;       /* messages that were received again */
    _Atomic uint64_t steps[PLACES]; /* of the process in each place */
    _Atomic uint8_t marks[];        /* of each number */
};

static struct ledger *ledger;

static void check(int rc)
{
    if (rc != SHMQ_OK)
        errx(EXIT_FAILURE, "%s", shmq_last_error());
}

/* Most fit in a slot, and some take the arena. */
static size_t fill(char *data, uint64_t number)
{
    size_t size = number % 61 == 0 ? LARGEST : number % 5 == 0 ? number % 1000 : number % 129;
    memset(data, (int)(number % 251), size);
    return size;
}

static void send_batch(shmq_writer *writer, size_t count)
{
    static char data[BATCH][LARGEST];
    shmq_item items[BATCH];
    for (size_t i = 0; i < count; i++) {
        uint64_t number = ledger->drawn++;
        items[i] = (shmq_item){data[i], fill(data[i], number), number, 0};
    }
    check(count == 1 ? shmq_send_tagged(writer, data[0], items[0].size, items[0].tag, SHMQ_FOREVER)
                     : shmq_send_batch(writer, items, count, NULL, SHMQ_FOREVER));
    for (size_t i = 0; i < count; i++)
        ledger->marks[items[i].tag] |= SENT;
}

static void send_in_place(shmq_writer *writer)
{
    uint64_t number = ledger->drawn++;
    shmq_buffer buffer;
    check(shmq_reserve(writer, LARGEST, &buffer, SHMQ_FOREVER));
    buffer.size = fill(buffer.data, number);
    buffer.tag = number;
    check(shmq_commit(writer, &buffer, SHMQ_FOREVER));
    ledger->marks[number] |= SENT;
}

static void write_for_ever(const char *name, _Atomic uint64_t *steps)
{
    shmq_writer *writer;
    check(shmq_writer_open(name, NULL, &writer));
    for (;; ++*steps) {
        if (*steps % 7 == 0)
            send_in_place(writer);
        else
            send_batch(writer, *steps % 3 == 0 ? BATCH : 1);
    }
}

static void enter(const shmq_msg *msg)
{
    char data[LARGEST];
    if (msg->tag >= ledger->drawn || msg->size != fill(data, msg->tag) ||
        memcmp(data, msg->data, msg->size) != 0)
        errx(EXIT_FAILURE, "message %llu is torn", (unsigned long long)msg->id);
    if (atomic_fetch_or(&ledger->marks[msg->tag], RECEIVED) & RECEIVED)
        ledger->repeats++;
}

static void settle(shmq_reader *reader, const shmq_msg *msgs, size_t count, uint64_t step)
{
    if (count == 1 && step % 13 == 0) {
        check(shmq_nack(reader, msgs, step % 2 * 100000, "later"));
    } else if (count == 1 && step % 17 == 0) {
        check(shmq_release(reader, msgs));
    } else {
        for (size_t i = 0; i < count; i++)
            enter(&msgs[i]);
        check(count == 1 ? shmq_ack(reader, msgs) : shmq_ack_batch(reader, msgs, count));
    }
}

static void read_to_the_end(const char *name, _Atomic uint64_t *steps)
{
    shmq_reader *reader;
    check(shmq_reader_open(name, NULL, &reader));
    for (;; ++*steps) {
        shmq_msg msgs[BATCH];
        size_t count;
        int rc = shmq_recv_batch(reader, msgs, *steps % 3 == 0 ? BATCH : 1, &count, SHMQ_FOREVER);
        if (rc == SHMQ_ECLOSED)
            break;
        check(rc);
        settle(reader, msgs, count, *steps);
    }
    shmq_reader_close(reader);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(EXIT_FAILURE, "usage: participant write|read NAME LEDGER PLACE");
    int fd = open(argv[3], O_RDWR);
    ledger = mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ledger == MAP_FAILED)
        err(EXIT_FAILURE, "%s", argv[3]);
    _Atomic uint64_t *steps = &ledger->steps[strtoul(argv[4], NULL, 10) % PLACES];
    (strcmp(argv[1], "write") == 0 ? write_for_ever : read_to_the_end)(argv[2], steps);
    return EXIT_SUCCESS;
}
