/* What saving and restoring do alike for channels and streams. */
#ifndef SHMQ_SAVING_COMMON_H
#define SHMQ_SAVING_COMMON_H

#include "os/segment.h"
#include "saving/records.h"

struct save {
    struct archive archive;
    shmq_save_options options;
    bool removing;
};

struct restore {
    struct archive archive;
    shmq_restore_options options;
    struct saved_origin origin;
};

static inline void save_origin(struct save *save, enum saved_kind kind, uint64_t identity,
                               const struct segment *segment)
{
    record_origin(&save->archive, &(struct saved_origin){kind, identity, segment->owner,
                                                         segment->group, segment->mode});
}

/* What to return after a function of the caller gave rc. */
static inline int caller_result(int rc)
{
    return rc < 0 ? error_set(rc, "its caller ended it") : SHMQ_OK;
}

/* End the file. If this succeeds for a removing save, the file is safe. */
static inline int save_finish(struct save *save)
{
    int rc = archive_finish(&save->archive);
    if (rc == SHMQ_OK && save->removing)
        rc = archive_await_safety(&save->archive);
    if (rc == SHMQ_OK && save->options.on_saved)
        rc = caller_result(save->options.on_saved(save->options.context));
    return rc;
}

/* The last step of a removing save. A name that another has just removed is as good. */
static inline int save_unlink(const struct segment_kind *kind, const char *name,
                              const struct segment *segment)
{
    int rc = segment_unlink_own(kind, name, segment);
    return rc == SHMQ_ENOENT ? SHMQ_OK : rc;
}

/* A sent time on this clock. Nothing can be older than the boot. */
static inline int64_t restored_sent_ns(int64_t now_ns, const struct saved_message *message)
{
    return message->sent_ns > -now_ns ? clock_after(now_ns, message->sent_ns) : 0;
}

#define does_not_fit(setting, value)                                                               \
    error_set(SHMQ_ETOOBIG, setting " is %llu, which is too little for what was saved",            \
              (unsigned long long)(value))

#endif
