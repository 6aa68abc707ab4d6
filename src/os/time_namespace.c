/* Reading the offset of this thread's time namespace from /proc. */
#include "os/time_namespace.h"

#include "os/clock.h"
#include "os/descriptor.h"
#include "os/error.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWN_NAMESPACE       "/proc/thread-self/ns/time"
#define CHILDRENS_NAMESPACE "/proc/thread-self/ns/time_for_children"
#define INITIAL_NAMESPACE   0xEFFFFFFAU /* its inode number, which the kernel fixes */

/* The file is not under /proc/thread-self, and /proc/self's is empty once main() has exited. */
static int read_offset(int64_t *offset_ns)
{
    char text[128] = "";
    if (readlink("/proc/thread-self", text, sizeof text - 1) < 0)
        return error_from_errno("reading /proc/thread-self");
    char path[sizeof text + 32];
    snprintf(path, sizeof path, "/proc/%s/timens_offsets", basename(text));

    if (!read_short_file(path, text, sizeof text))
        return error_from_errno("reading %s", path);

    /* Its first line is "monotonic SECONDS NANOSECONDS". */
    char *rest = strchrnul(text, ' ');
    int64_t seconds = strtoll(rest, &rest, 10);
    *offset_ns = seconds * NS_PER_S + strtoll(rest, NULL, 10);
    return SHMQ_OK;
}

int time_namespace_offset(int64_t *offset_ns)
{
    struct stat own, childrens;
    *offset_ns = 0;
    if (stat(OWN_NAMESPACE, &own) != 0) /* missing before Linux 5.6 */
        return errno == ENOENT ? SHMQ_OK : error_from_errno("examining " OWN_NAMESPACE);
    if (own.st_ino == INITIAL_NAMESPACE)
        return SHMQ_OK;
    if (stat(CHILDRENS_NAMESPACE, &childrens) != 0)
        return error_from_errno("examining " CHILDRENS_NAMESPACE);
    if (own.st_ino != childrens.st_ino)
        return error_set(SHMQ_ENAMESPACE, "this process has made a time namespace for its "
                                          "children, which hides the offset of its own clock");
    return read_offset(offset_ns);
}
