/* What the writers of channels and of streams share: sending, flushing and completing. */
#ifndef SHMQ_PYTHON_SENDING_H
#define SHMQ_PYTHON_SENDING_H

#include "handle_type.h"
#include "reservation.h"

PyObject *writer_send_batch(Handle *h, PyObject *args, PyObject *keywords);
PyObject *writer_flush(Handle *h, PyObject *args, PyObject *keywords);
PyObject *writer_complete(Handle *h, PyObject *args, PyObject *keywords);

/* clang-format off */
#define WRITER_METHODS \
    METHOD("send_batch", writer_send_batch, WITH_KEYWORDS, \
           "($self, payloads, timeout=None, *, tag=0)", \
           "Send each in order, within one timeout. An exception's `sent` says how many went."), \
    METHOD("reserve", writer_reserve, WITH_KEYWORDS, "($self, size, timeout=None, *, tag=0)", \
           "Take size bytes of shared memory, to fill in place and commit."), \
    METHOD("flush", writer_flush, WITH_KEYWORDS, "($self, timeout=None)", \
           "Wait until readers are done with all that this writer has sent."), \
    METHOD("complete", writer_complete, WITH_KEYWORDS, "($self, error=None)", \
           "Admit no more messages. Readers get the rest, and then the end or this error."), \
    DESCRIPTOR_METHODS
/* clang-format on */

#endif
