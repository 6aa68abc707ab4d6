/*
 * The tools' record reader, fed through a pipe in pieces of any size. It must find what a plain
 * parser finds in the whole input, and the record writer must give the same bytes back.
 */
#include "common/records.h"
#include "fuzz/fuzz.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

static enum record_result plain_next(struct input *rest, const struct record_reader *reader,
                                     struct span *out)
{
    if (rest->size == 0)
        return RECORD_END;
    size_t size = 0;
    if (reader->format == FORMAT_LEN32) {
        if (rest->size < 4)
            return RECORD_TRUNCATED;
        for (int shift = 0; shift < 32; shift += 8)
            size |= (size_t)next_byte(rest) << shift;
    } else {
        while (size < rest->size && rest->data[size] != (reader->format == FORMAT_NUL ? 0 : '\n'))
            size++;
    }
    if (size > reader->limit)
        return RECORD_TOO_BIG;
    if (size > rest->size)
        return RECORD_TRUNCATED;
    *out = (struct span){(const char *)rest->data, size};
    *rest = (struct input){rest->data + size, rest->size - size};
    if (reader->format != FORMAT_LEN32)
        next_byte(rest);
    return RECORD_OK;
}

static void feed(int *fd, struct input *unfed, size_t piece)
{
    size_t size = MIN(unfed->size, piece);
    if (size == 0) {
        close(*fd);
        *fd = -1;
        return;
    }
    REQUIRE(write(*fd, unfed->data, size) == (ssize_t)size);
    *unfed = (struct input){unfed->data + size, unfed->size - size};
}

/* The writer adds a last terminator that the input lacked. */
static void require_written(struct record_writer *writer, struct input input)
{
    REQUIRE(record_flush(writer) == 0);
    size_t size = MIN(writer->written, input.size);
    char *copy = malloc(size + 1);
    REQUIRE(copy && pread(writer->fd, copy, size, 0) == (ssize_t)size);
    REQUIRE(writer->written <= input.size + 1 && memcmp(copy, input.data, size) == 0);
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    int ends[2];
    REQUIRE(pipe2(ends, O_CLOEXEC) == 0);
    struct record_reader reader = {.fd = ends[0], .format = next_byte(&input) % 3};
    reader.limit = next_byte(&input);
    reader.limit = reader.limit < 250 ? reader.limit : 1 << 20;
    size_t piece = 1 + next_byte(&input);
    struct record_writer writer = {.fd = memfd_create("out", MFD_CLOEXEC), .format = reader.format};

    struct input unfed = input;
    struct input unparsed = input;
    for (enum record_result result = RECORD_OK; result == RECORD_OK;) {
        struct span got = {0};
        struct span expected = {0};
        while ((result = record_next(&reader, &got)) == RECORD_MORE) {
            REQUIRE(ends[1] >= 0);
            feed(&ends[1], &unfed, piece);
            REQUIRE(record_fill(&reader) == 0);
        }
        REQUIRE(result == plain_next(&unparsed, &reader, &expected));
        if (result == RECORD_OK) {
            REQUIRE(got.size == expected.size && memcmp(got.data, expected.data, got.size) == 0);
            REQUIRE(record_put(&writer, got.data, got.size) == 0);
        }
    }
    require_written(&writer, input);
    record_writer_free(&writer);
    record_reader_free(&reader);
    close(writer.fd);
    close(ends[0]);
    if (ends[1] >= 0)
        close(ends[1]);
    return 0;
}
