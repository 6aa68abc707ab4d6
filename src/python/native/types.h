/* The types of handle, for the module to list. */
#ifndef SHMQ_PYTHON_TYPES_H
#define SHMQ_PYTHON_TYPES_H

#include "values.h"

extern PyTypeObject reader_type, writer_type, stream_reader_type, stream_writer_type, topic_type,
    limiter_type, client_type, server_type, claim_type;

#endif
