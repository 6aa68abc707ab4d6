/* Short texts, such as errors and notes, into and out of shared memory. */
#include "os/text.h"

#include <string.h>

void copy_text_whole(char *to, const char *text, size_t size)
{
    size_t length = text ? strnlen(text, size - 1) : 0;
    for (int backed = 0; backed < 3 && length && (text[length] & 0xc0) == 0x80; backed++)
        length--;
    if (length)
        memcpy(to, text, length);
    to[length] = '\0';
}

void copy_shared_text(char *to, const char *from, size_t size)
{
    memcpy(to, from, size - 1);
    to[size - 1] = '\0';
}
