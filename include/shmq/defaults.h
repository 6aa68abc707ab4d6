/*
 * Each *_INIT macro as a function, for languages that cannot use C's macros. Zeroes are not the
 * defaults: a zeroed shmq_config, for example, makes a file that only root can open.
 */
#ifndef SHMQ_DEFAULTS_H
#define SHMQ_DEFAULTS_H

#include <shmq/call.h>
#include <shmq/limit.h>
#include <shmq/pipeline.h>
#include <shmq/save.h>
#include <shmq/shmq.h>
#include <shmq/stream.h>
#include <shmq/topic.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/*
 * Fill *out with the defaults, and set its struct_size. size is the size of the struct as the
 * caller declares it, and exactly that many bytes are written, so the library may be older or newer
 * than the caller. Fields that the library does not know are set to 0.
 *
 * Returns SHMQ_OK, or SHMQ_EINVAL if out is NULL or size is under 4 or over 4096.
 */
int shmq_client_options_init(shmq_client_options *out, size_t size);
int shmq_limiter_config_init(shmq_limiter_config *out, size_t size);
int shmq_limiter_options_init(shmq_limiter_options *out, size_t size);
int shmq_stage_init(shmq_stage *out, size_t size);
int shmq_pipeline_report_init(shmq_pipeline_report *out, size_t size);
int shmq_pipeline_options_init(shmq_pipeline_options *out, size_t size);
int shmq_save_options_init(shmq_save_options *out, size_t size);
int shmq_restore_options_init(shmq_restore_options *out, size_t size);
int shmq_config_init(shmq_config *out, size_t size);
int shmq_writer_options_init(shmq_writer_options *out, size_t size);
int shmq_send_options_init(shmq_send_options *out, size_t size);
int shmq_reader_options_init(shmq_reader_options *out, size_t size);
int shmq_peek_options_init(shmq_peek_options *out, size_t size);
int shmq_drain_options_init(shmq_drain_options *out, size_t size);
int shmq_drain_report_init(shmq_drain_report *out, size_t size);
int shmq_stream_config_init(shmq_stream_config *out, size_t size);
int shmq_stream_subscribe_options_init(shmq_stream_subscribe_options *out, size_t size);
int shmq_stream_writer_options_init(shmq_stream_writer_options *out, size_t size);
int shmq_stream_reader_options_init(shmq_stream_reader_options *out, size_t size);
int shmq_topic_config_init(shmq_topic_config *out, size_t size);
int shmq_topic_options_init(shmq_topic_options *out, size_t size);
int shmq_subscribe_options_init(shmq_subscribe_options *out, size_t size);
int shmq_publish_report_init(shmq_publish_report *out, size_t size);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
