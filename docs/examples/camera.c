/*
 * A camera on a stream. Each 6 MB frame is written once, in place, however many processes look.
 *
 *   camera capture STREAM FRAMES   make that many frames, 30 a second
 *   camera record STREAM FILE      save every frame. Kill it and start it again: none is lost
 *   camera preview STREAM          describe the newest frame, five times a second
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <shmq/stream.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROWS        1080
#define ROW_BYTES   ((size_t)1920 * 3)
#define FRAME_BYTES (ROWS * ROW_BYTES)

/* Returns false at the stream's normal end. */
static bool check(int rc)
{
    if (rc != SHMQ_OK && rc != SHMQ_ECLOSED)
        errx(1, "%s", shmq_last_error());
    return rc == SHMQ_OK;
}

static void capture(const char *name, long frames)
{
    shmq_stream_config config = SHMQ_STREAM_CONFIG_INIT;
    config.flags = SHMQ_SINGLE_WRITER;
    config.max_size = FRAME_BYTES;
    config.memory = 6 * FRAME_BYTES; /* how far the recorder may fall behind before we wait */

    shmq_stream_writer_options options = SHMQ_STREAM_WRITER_OPTIONS_INIT;
    shmq_stream_writer *writer;
    options.create = &config;
    if (!check(shmq_stream_writer_open(name, &options, &writer)))
        errx(1, "the stream has already ended");
    /* Before the first frame, so that the recorder gets them all however late it starts. */
    check(shmq_stream_subscribe(name, "recorder", NULL));

    shmq_buffer frame;
    for (long n = 0; n < frames; n++) {
        if (!check(shmq_stream_reserve(writer, FRAME_BYTES, &frame, SHMQ_FOREVER)))
            break;
        for (size_t row = 0; row < ROWS; row++) /* a gradient that scrolls */
            memset((char *)frame.data + row * ROW_BYTES, (int)((n + row) % 256), ROW_BYTES);
        check(shmq_stream_commit(writer, &frame));
        usleep(1000000 / 30);
    }
    check(shmq_stream_writer_complete(writer, NULL));
    shmq_stream_writer_close(writer);
}

static shmq_stream_reader *open_reader(const char *name, const char *subscription,
                                       shmq_stream_slow slow)
{
    shmq_stream_subscribe_options how = SHMQ_STREAM_SUBSCRIBE_OPTIONS_INIT;
    how.slow = slow;
    how.from = SHMQ_STREAM_OLDEST;

    shmq_stream_reader_options options = SHMQ_STREAM_READER_OPTIONS_INIT;
    shmq_stream_reader *reader;
    options.wait_ns = SHMQ_FOREVER;    /* for the camera to start */
    options.standby_ns = SHMQ_FOREVER; /* a second recorder takes over if the first dies */
    options.subscribe = &how;
    if (shmq_stream_reader_open(name, subscription, &options, &reader) != SHMQ_OK)
        errx(1, "%s", shmq_last_error());
    return reader;
}

static void record(const char *name, const char *path)
{
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (file < 0)
        err(1, "cannot open %s", path);

    shmq_stream_reader *reader = open_reader(name, "recorder", SHMQ_STREAM_BLOCK);
    shmq_msg frame;
    while (check(shmq_stream_recv(reader, &frame, SHMQ_FOREVER))) {
        /* After a crash the unacked frame comes again. Its id says where it goes, so that is safe.
         */
        off_t place = (off_t)((frame.id - 1) * FRAME_BYTES);
        printf("recording frame %" PRIu64 "%s\n", frame.id, frame.deliveries > 1 ? " again" : "");
        if (pwrite(file, frame.data, frame.size, place) != (ssize_t)frame.size)
            err(1, "cannot write %s", path);
        check(shmq_stream_ack(reader, &frame));
    }
    shmq_stream_reader_close(reader);
    close(file);
}

/* Its subscription has no name, so it ends with this process. The camera never waits for it. */
static void preview(const char *name)
{
    shmq_stream_reader *reader = open_reader(name, NULL, SHMQ_STREAM_LATEST);
    shmq_msg frame;
    while (check(shmq_stream_recv(reader, &frame, SHMQ_FOREVER))) {
        const unsigned char *bytes = frame.data;
        printf("frame %" PRIu64 ": top %d, bottom %d, %" PRIu64 " skipped\n", frame.id, bytes[0],
               bytes[frame.size - 1], shmq_stream_missed(reader));
        usleep(1000000 / 5);
    }
    shmq_stream_reader_close(reader);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 4 && strcmp(argv[1], "capture") == 0)
        capture(argv[2], strtol(argv[3], NULL, 10));
    else if (argc == 4 && strcmp(argv[1], "record") == 0)
        record(argv[2], argv[3]);
    else if (argc == 3 && strcmp(argv[1], "preview") == 0)
        preview(argv[2]);
    else
        errx(2, "usage: camera capture STREAM FRAMES | record STREAM FILE | preview STREAM");
    return 0;
}
