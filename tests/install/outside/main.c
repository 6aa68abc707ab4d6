/* Somebody else's program, in both C and C++: uses each header and initialiser. Prints "hello". */
#include <shmq/limit.h>
#include <shmq/pipeline.h>
#include <shmq/shmq.h>
#include <shmq/stream.h>
#include <shmq/topic.h>
#include <stdio.h>

/* The library has a function of this name too, which must not clash. */
int segment_open(int rc);
int segment_open(int rc)
{
    if (rc != SHMQ_OK)
        fprintf(stderr, "%s\n", shmq_last_error());
    return rc != SHMQ_OK;
}

static int pass_a_message(const char *name)
{
    shmq_config config = SHMQ_CONFIG_INIT;
    shmq_writer_options writing = SHMQ_WRITER_OPTIONS_INIT;
    shmq_reader_options reading = SHMQ_READER_OPTIONS_INIT;
    shmq_writer *w = NULL;
    shmq_reader *r = NULL;
    shmq_msg msg;

    writing.create = &config;
    int rc = shmq_writer_open(name, &writing, &w);
    if (rc != SHMQ_OK)
        return rc;
    rc = shmq_reader_open(name, &reading, &r);
    shmq_unlink(name);
    if (rc == SHMQ_OK)
        rc = shmq_send(w, "hello", 5, SHMQ_FOREVER);
    if (rc == SHMQ_OK)
        rc = shmq_recv(r, &msg, SHMQ_MS(1000));
    if (rc == SHMQ_OK)
        printf("%.*s\n", (int)msg.size, (const char *)msg.data);
    shmq_reader_close(r);
    shmq_writer_close(w);
    return rc;
}

shmq_drain_options drain_options = SHMQ_DRAIN_OPTIONS_INIT;
shmq_drain_report drain_report = SHMQ_DRAIN_REPORT_INIT;
shmq_limiter_config limiter_config = SHMQ_LIMITER_CONFIG_INIT;
shmq_limiter_options limiter_options = SHMQ_LIMITER_OPTIONS_INIT;
shmq_pipeline_options pipeline_options = SHMQ_PIPELINE_OPTIONS_INIT;
shmq_pipeline_report pipeline_report = SHMQ_PIPELINE_REPORT_INIT;
shmq_publish_report publish_report = SHMQ_PUBLISH_REPORT_INIT;
shmq_stage stage = SHMQ_STAGE_INIT;
shmq_stream_config stream_config = SHMQ_STREAM_CONFIG_INIT;
shmq_stream_reader_options stream_reader_options = SHMQ_STREAM_READER_OPTIONS_INIT;
shmq_stream_subscribe_options stream_subscribe_options = SHMQ_STREAM_SUBSCRIBE_OPTIONS_INIT;
shmq_stream_writer_options stream_writer_options = SHMQ_STREAM_WRITER_OPTIONS_INIT;
shmq_subscribe_options subscribe_options = SHMQ_SUBSCRIBE_OPTIONS_INIT;
shmq_topic_config topic_config = SHMQ_TOPIC_CONFIG_INIT;
shmq_topic_options topic_options = SHMQ_TOPIC_OPTIONS_INIT;

int main(int argc, char **argv)
{
    shmq_limiter_close(NULL);
    shmq_pipeline_destroy(NULL);
    shmq_stream_reader_close(NULL);
    shmq_topic_close(NULL);
    return argc == 2 ? segment_open(pass_a_message(argv[1])) : 2;
}
