/* The fields of each struct that Python sees as a dataclass. */
#ifndef SHMQ_PYTHON_SHAPES_H
#define SHMQ_PYTHON_SHAPES_H

#include "record.h"

extern const struct shape channel_config_shape, channel_status_shape, drain_report_shape;
extern const struct shape stream_config_shape, stream_status_shape;
extern const struct shape topic_config_shape, topic_status_shape;
extern const struct shape limiter_config_shape, limiter_status_shape;

/* Arguments that are words. */
extern const struct field spin_field, stream_slow_field, topic_slow_field, lifetime_field;

#endif
