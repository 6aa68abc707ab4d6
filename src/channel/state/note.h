/* A slot's note: why its message came back, or what its holder is doing with it. */
#ifndef SHMQ_CHANNEL_STATE_NOTE_H
#define SHMQ_CHANNEL_STATE_NOTE_H

#include "channel/format/channel.h"

/* Under the readers' lock, for the message whose word is `word`. */
void note_write(const struct channel *ch, uint32_t index, uint64_t word, const char *text);

/* Safe with no lock. Empty if the note is about an earlier message. */
void note_read(const struct channel *ch, uint32_t index, char text[SHMQ_NOTE_MAX + 1]);

#endif
