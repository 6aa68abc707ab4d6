/* Short texts, such as errors and notes, into and out of shared memory. */
#ifndef SHMQ_OS_TEXT_H
#define SHMQ_OS_TEXT_H

#include <stddef.h>

/* Copy text, which may be NULL, into to[0..size) without cutting a UTF-8 character in two. */
void copy_text_whole(char *to, const char *text, size_t size);

/* Copy text from shared memory, where it may lack its end, into to[0..size). */
void copy_shared_text(char *to, const char *from, size_t size);

#endif
