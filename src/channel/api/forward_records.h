/* Finding and reusing an output's records of its inputs. state/provenance.h has the argument. */
#ifndef SHMQ_CHANNEL_API_FORWARD_RECORDS_H
#define SHMQ_CHANNEL_API_FORWARD_RECORDS_H

#include "channel/api/writer.h"
#include "channel/state/provenance.h"

/* Under the output's writers' lock: the record of this input, or NULL. */
struct forward_record *forward_record_find(const struct channel *output,
                                           const struct channel *source, uint64_t input_id);

/* Under the same lock: a record to fill. SHMQ_EBUSY if all are still needed. */
int forward_record_spare(shmq_writer *w, const struct channel *source,
                         struct forward_record **record);

/* With no lock: whether a message can still be delivered, or is in the hands of a reader. */
bool input_is_live(const struct channel *source, uint32_t index, uint64_t id);

#endif
