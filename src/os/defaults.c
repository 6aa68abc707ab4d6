/* The *_INIT macros as functions. */
#include "os/options.h"

#include <shmq/defaults.h>

#define DEFINE_INIT(type, initializer)                                                             \
    int type##_init(type *out, size_t size)                                                        \
    {                                                                                              \
        static const type defaults = initializer;                                                  \
        return options_fill(out, size, &defaults, sizeof defaults);                                \
    }

DEFINE_INIT(shmq_client_options, SHMQ_CLIENT_OPTIONS_INIT)
DEFINE_INIT(shmq_limiter_config, SHMQ_LIMITER_CONFIG_INIT)
DEFINE_INIT(shmq_limiter_options, SHMQ_LIMITER_OPTIONS_INIT)
DEFINE_INIT(shmq_stage, SHMQ_STAGE_INIT)
DEFINE_INIT(shmq_pipeline_report, SHMQ_PIPELINE_REPORT_INIT)
DEFINE_INIT(shmq_pipeline_options, SHMQ_PIPELINE_OPTIONS_INIT)
DEFINE_INIT(shmq_save_options, SHMQ_SAVE_OPTIONS_INIT)
DEFINE_INIT(shmq_restore_options, SHMQ_RESTORE_OPTIONS_INIT)
DEFINE_INIT(shmq_config, SHMQ_CONFIG_INIT)
DEFINE_INIT(shmq_writer_options, SHMQ_WRITER_OPTIONS_INIT)
DEFINE_INIT(shmq_send_options, SHMQ_SEND_OPTIONS_INIT)
DEFINE_INIT(shmq_reader_options, SHMQ_READER_OPTIONS_INIT)
DEFINE_INIT(shmq_peek_options, SHMQ_PEEK_OPTIONS_INIT)
DEFINE_INIT(shmq_drain_options, SHMQ_DRAIN_OPTIONS_INIT)
DEFINE_INIT(shmq_drain_report, SHMQ_DRAIN_REPORT_INIT)
DEFINE_INIT(shmq_stream_config, SHMQ_STREAM_CONFIG_INIT)
DEFINE_INIT(shmq_stream_subscribe_options, SHMQ_STREAM_SUBSCRIBE_OPTIONS_INIT)
DEFINE_INIT(shmq_stream_writer_options, SHMQ_STREAM_WRITER_OPTIONS_INIT)
DEFINE_INIT(shmq_stream_reader_options, SHMQ_STREAM_READER_OPTIONS_INIT)
DEFINE_INIT(shmq_topic_config, SHMQ_TOPIC_CONFIG_INIT)
DEFINE_INIT(shmq_topic_options, SHMQ_TOPIC_OPTIONS_INIT)
DEFINE_INIT(shmq_subscribe_options, SHMQ_SUBSCRIBE_OPTIONS_INIT)
DEFINE_INIT(shmq_publish_report, SHMQ_PUBLISH_REPORT_INIT)
