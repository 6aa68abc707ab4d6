/* Sending the records of the input descriptor into the first channel, as fast as it takes them. */
#include "supervisor/flow/feeder.h"

#include "supervisor/flow/sender.h"
#include "supervisor/state/failure.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

void feeder_begin(struct run *run)
{
    struct stat file;
    int fd = run->options.input_fd;
    if (run->feeder.sender && fstat(fd, &file) == 0 && S_ISREG(file.st_mode))
        run->feeder.file_bytes = MAX(file.st_size - lseek(fd, 0, SEEK_CUR), 0);
}

uint64_t feeder_expected(const struct run *run)
{
    const struct feeder *feeder = &run->feeder;
    if (feeder->bytes == 0 || feeder->bytes > feeder->file_bytes)
        return 0;
    return (double)feeder->records * feeder->file_bytes / feeder->bytes;
}

static void refuse_record(struct run *run, enum record_result why)
{
    uint64_t number = run->feeder.records + 1;
    struct outcome outcome =
        why == RECORD_TOO_BIG
            ? outcome_of(SHMQ_ETOOBIG,
                         "input record %" PRIu64 " is over the maximum size of %" PRIu64 " bytes",
                         number, run->options.max_size)
            : outcome_of(SHMQ_ECORRUPT, "the input ends inside record %" PRIu64, number);
    run_fail(run, &(struct incident){.outcome = &outcome});
}

/* Fill the sender from the buffer, and return why it stopped. */
static enum record_result split_records(struct run *run)
{
    struct feeder *feeder = &run->feeder;
    struct sender *sender = feeder->sender;
    size_t start = feeder->buffer.start;
    enum record_result result = RECORD_OK;
    while (sender->count < BATCH) {
        struct span record;
        result = framing_next(&feeder->buffer, (enum record_format)run->options.format,
                              run->options.max_size, &record);
        if (result != RECORD_OK)
            break;
        sender->items[sender->count++] = (shmq_item){.data = record.data, .size = record.size};
    }
    feeder->records += sender->count;
    feeder->bytes += feeder->buffer.start - start;
    return result;
}

/* Reads only after poll has said so, since the descriptor is the caller's and may block. */
static bool read_more(struct run *run)
{
    struct feeder *feeder = &run->feeder;
    feeder->wants_input = !feeder->is_readable;
    if (feeder->wants_input)
        return false;
    feeder->is_readable = false;
    if (framing_fill(&feeder->buffer, run->options.input_fd, run->options.max_size) >= 0 ||
        errno == EAGAIN || errno == EINTR)
        return true;
    struct outcome outcome = outcome_of(SHMQ_ESYSTEM, "cannot read the input: %s", strerror(errno));
    run_fail(run, &(struct incident){.outcome = &outcome});
    return false;
}

void feeder_pump(struct run *run)
{
    struct sender *sender = run->feeder.sender;
    run->feeder.wants_input = false;
    if (!sender || sender->wire->phase == WIRE_COMPLETED || !run_admits(run))
        return;
    while (sender_flush(run, sender)) {
        enum record_result result = split_records(run);
        if (sender->count > 0 || (result == RECORD_MORE && read_more(run)))
            continue;
        if (result == RECORD_END)
            wire_complete(run, sender->wire);
        else if (result != RECORD_MORE)
            refuse_record(run, result);
        return;
    }
}
