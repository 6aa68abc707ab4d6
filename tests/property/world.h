/* A real channel and the reference queue, side by side, and the steps that are taken on both. */
#ifndef SHMQ_TESTS_WORLD_H
#define SHMQ_TESTS_WORLD_H

#include "property/reference.h"
#include "support/channel.h"

#define PERIOD_NS SHMQ_MS(3600000)

enum {
    WRITER_COUNT = 2,
    READER_COUNT = 3,
    MOST_RESERVATIONS = 3,
    MOST_RECEIPTS = 24,
    MOST_BATCH = 6,
    LARGEST = 9000, /* a send of this size copies with no lock held */
};

struct reservation {
    shmq_buffer buffer;
    struct message *message;
};

struct writer {
    shmq_writer *handle;
    unsigned serial;
    struct reservation reservations[MOST_RESERVATIONS];
    size_t reserved;
};

struct receipt {
    shmq_msg msg;
    struct message *message;
    bool lost;
};

struct reader {
    shmq_reader *handle;
    struct receipt receipts[MOST_RECEIPTS];
    size_t holding;
    bool on_last_try;
};

struct world {
    const char *name;
    uint64_t random;
    uint64_t tags;
    unsigned writers_opened;
    struct reference q;
    struct writer writers[WRITER_COUNT];
    struct reader readers[READER_COUNT];
};

extern struct world world;

/* A random number under bound. */
size_t below(size_t bound);

/* That the bytes, size and tag are this message's. */
void assert_is(const shmq_msg *msg, const struct message *m);

/* sending.c */
void writer_begin(struct writer *w);
void step_send(void);
void step_send_with_options(void);
void step_reserve(void);
void step_commit(void);
void step_unreserve(void);
void step_flush(void);
void step_replace_writer(void);

/* receiving.c */
void step_receive(void);
void step_ack(void);
void step_hand_back(void);
void step_renew(void);
void step_replace_reader(void);
void step_pass_time(void);
void take_lease_back(struct message *m, enum ending ending);

/* operating.c */
void step_drain(void);
void step_repair(void);
void step_end(void);
void free_the_outlived(void);
void compare_status(void);

/* After a crash: check what stat makes of it, and have a drain or the next attachment recover. */
void recover(uint64_t orphaned);

#endif
