/* Reading what a job prints, and tagging it if the stage is to. */
#include "supervisor/stages/capture.h"

#include "supervisor/flow/stderr_writer.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define SPOOL_MEMORY_BYTES ((size_t)1 << 20)

enum {
    CHUNK_BYTES = 16 << 10,
};

enum {
    OF_STDOUT,
    OF_STDERR
};

static bool put(struct spool *spool, const char *data, size_t size)
{
    return spool_append(spool, (struct span){data, size}, SPOOL_MEMORY_BYTES);
}

/* Control characters become octal escapes. In UTF-8, those beyond ASCII are C2 80 to C2 9F. */
static bool put_escaped(struct spool *spool, struct span text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    bool ok = true;
    for (size_t i = 0; i < text.size && ok; i++) {
        char octal[sizeof "\\302\\237"];
        if (bytes[i] == 0xc2 && i + 1 < text.size && (bytes[i + 1] & 0xe0) == 0x80)
            ok = put(spool, octal, snprintf(octal, sizeof octal, "\\302\\%03o", bytes[++i]));
        else if (bytes[i] < ' ' || bytes[i] == 0x7f)
            ok = put(spool, octal, snprintf(octal, sizeof octal, "\\%03o", bytes[i]));
        else
            ok = put(spool, text.data + i, 1);
    }
    return ok;
}

static bool put_tag(struct spool *spool, const struct task *task, bool escapes)
{
    for (size_t i = 0; i < task->count; i++) {
        struct span input = task_payload(task, i);
        if (!(escapes ? put_escaped(spool, input) : put(spool, input.data, input.size)) ||
            !put(spool, i + 1 < task->count ? " " : "\t", 1))
            return false;
    }
    return true;
}

static bool keep(struct child *child, int which, struct span text)
{
    struct task *task = TAILQ_FIRST(&child->tasks);
    struct spool *spool = which == OF_STDOUT ? &task->output : &task->errors;
    if (!stage_has(child->stage, SHMQ_STAGE_TAG))
        return put(spool, text.data, text.size);

    char terminator = record_terminator(which == OF_STDOUT ? task->output_format : FORMAT_LINE);
    bool *is_midline = &child->capture.is_midline[which];
    bool escapes = which == OF_STDERR && isatty(STDERR_FILENO);
    while (text.size > 0) {
        const char *end = memchr(text.data, terminator, text.size);
        size_t size = end ? (size_t)(end - text.data) + 1 : text.size;
        if ((!*is_midline && !put_tag(spool, task, escapes)) || !put(spool, text.data, size))
            return false;
        *is_midline = !end;
        text = (struct span){text.data + size, text.size - size};
    }
    return true;
}

/* got is what a read of *fd returned, or -1 if what it read could not be kept. */
static size_t note_read(struct child *child, int *fd, ssize_t got)
{
    if (got < 0 && errno != EAGAIN)
        run_abort_for_spool(child->stage->run);
    if (got == 0)
        fd_close(fd);
    return MAX(got, 0);
}

size_t capture_stdout(struct child *child)
{
    const struct stage *stage = child->stage;
    if (stage_has(stage, SHMQ_STAGE_TAG)) {
        char chunk[CHUNK_BYTES];
        ssize_t got = read(child->from_fd, chunk, sizeof chunk);
        if (got > 0 && !keep(child, OF_STDOUT, (struct span){chunk, got}))
            got = -1;
        return note_read(child, &child->from_fd, got);
    }
    size_t block = stage->plan.kind == SHMQ_STAGE_PIPE ? stage->plan.block_size : 0;
    struct spool *output = &TAILQ_FIRST(&child->tasks)->output;
    return note_read(child, &child->from_fd,
                     spool_take(output, child->from_fd, SPOOL_MEMORY_BYTES + block));
}

static void remember_tail(struct capture *capture, struct span text)
{
    size_t added = MIN(text.size, sizeof capture->tail);
    size_t kept = MIN(capture->tail_size, sizeof capture->tail - added);
    memmove(capture->tail, capture->tail + capture->tail_size - kept, kept);
    memcpy(capture->tail + kept, text.data + text.size - added, added);
    capture->tail_size = kept + added;
}

size_t capture_stderr(struct child *child)
{
    char chunk[CHUNK_BYTES];
    ssize_t got = read(child->errors_fd, chunk, sizeof chunk);
    if (got > 0) {
        struct span text = {chunk, got};
        remember_tail(&child->capture, text);
        if (!stage_has(child->stage, SHMQ_STAGE_GROUP_STDERR))
            stderr_write(child->stage->run, text);
        else if (!keep(child, OF_STDERR, text))
            got = -1;
    }
    return note_read(child, &child->errors_fd, got);
}

/* A carriage return ends a line too, as in a progress bar. */
void capture_quote_stderr(struct child *child)
{
    const char *tail = child->capture.tail;
    size_t end = child->capture.tail_size;
    while (end > 0 && strchr(" \t\r\n", tail[end - 1]))
        end--;
    size_t start = end;
    while (start > 0 && !strchr("\r\n", tail[start - 1]))
        start--;
    while (start < end && (tail[start] & 0xc0) == 0x80) /* the tail began inside a character */
        start++;
    size_t used = strlen(child->outcome.reason);
    if (start < end)
        snprintf(child->outcome.reason + used, REASON_BYTES - used, ": %.*s", (int)(end - start),
                 tail + start);
}
