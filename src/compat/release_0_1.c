/*
 * What programs that were linked against release 0.1 call. Only the shared library has this file.
 *
 * shmq_config has grown since. Such a program may copy one that the library gave it into its own,
 * smaller struct and pass that back, so those that it is given must claim only the old size.
 */
#include <shmq/shmq.h>

#define OF_RELEASE_0_1(type, name, parameters)                                                     \
    __attribute__((visibility("default"))) type name##_0_1 parameters;                             \
    __asm__(".symver " #name "_0_1, shmq_" #name "@SHMQ_0.1");                                     \
    type name##_0_1 parameters

/* Each handle and each status has a config of its own, which the library does not read the size of.
 */
static const shmq_config *of_old_size(const shmq_config *config)
{
    if (config)
        ((shmq_config *)config)->struct_size = offsetof(shmq_config, retry_delay_ns);
    return config;
}

OF_RELEASE_0_1(const shmq_config *, writer_config, (const shmq_writer *w))
{
    return of_old_size(shmq_writer_config(w));
}

OF_RELEASE_0_1(const shmq_config *, reader_config, (const shmq_reader *r))
{
    return of_old_size(shmq_reader_config(r));
}

OF_RELEASE_0_1(int, stat, (const char *name, unsigned flags, shmq_status **out))
{
    int rc = shmq_stat(name, flags, out);
    if (rc == SHMQ_OK)
        of_old_size((*out)->config);
    return rc;
}
