/* Sending the records of the input descriptor into the first channel, as fast as it takes them. */
#include "supervisor/flow/feeder.h"

#include "os/saved_list.h"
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
    uint64_t number = run->feeder.records + run->feeder.empty_lines + 1;
    struct outcome outcome =
        why == RECORD_TOO_BIG
            ? outcome_of(SHMQ_ETOOBIG,
                         "input record %" PRIu64 " is over the maximum size of %" PRIu64 " bytes",
                         number, run->options.max_size)
            : outcome_of(SHMQ_ECORRUPT, "the input ends inside record %" PRIu64, number);
    run_fail(run, &(struct incident){.outcome = &outcome});
}

/* Whether the input is lines that the first stage takes as arguments. */
static bool is_list(const struct run *run)
{
    return run->options.format == SHMQ_FORMAT_LINE && stage_takes_arguments(run->first);
}

static bool refuse_utf16(struct run *run)
{
    const struct bytes *bytes = &run->feeder.buffer.bytes;
    if (run->feeder.bytes > 0 || !is_list(run) ||
        !saved_list_is_utf16((struct span){bytes->data, bytes->size}))
        return false;
    struct outcome outcome = outcome_of(
        SHMQ_ECORRUPT, "the input is UTF-16: save it as UTF-8, or pass it through iconv -f UTF-16");
    run_fail(run, &(struct incident){.outcome = &outcome});
    return true;
}

/* Fill the sender from the buffer, and return why it stopped. */
static enum record_result split_records(struct run *run)
{
    struct feeder *feeder = &run->feeder;
    struct sender *sender = feeder->sender;
    bool cleans = is_list(run) && run->first->plan.kind == SHMQ_STAGE_PROGRAM;
    size_t start = feeder->buffer.start;
    enum record_result result = RECORD_OK;
    while (sender->count < BATCH) {
        struct span record;
        result = framing_next(&feeder->buffer, (enum record_format)run->options.format,
                              run->options.max_size, &record);
        if (result != RECORD_OK)
            break;
        if (record.data + record.size == feeder->buffer.bytes.data + feeder->buffer.bytes.size &&
            run->options.format != SHMQ_FORMAT_LEN32)
            feeder->unterminated_item = &sender->items[sender->count];
        if (cleans && (record = saved_line_clean(record)).size == 0) {
            feeder->empty_lines++;
            continue;
        }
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
    while (sender_flush(run, sender) && !refuse_utf16(run)) {
        enum record_result result = split_records(run);
        if (sender->count > 0 || (result == RECORD_MORE && read_more(run)))
            continue;
        if (run->feeder.unterminated_item)
            run->feeder.unterminated_id = run->feeder.unterminated_item->id;
        if (result == RECORD_END)
            wire_complete(run, sender->wire);
        else if (result != RECORD_MORE)
            refuse_record(run, result);
        return;
    }
}
