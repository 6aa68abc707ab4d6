/* A segment from a later release is refused as that, and not called damaged. */
#include "channel/format/channel.h"
#include "channel/format/settings.h"
#include "support/channel.h"

static void an_unknown_feature_or_flag_is_a_later_releases(void **state)
{
    for (int is_flag = 0; is_flag < 2; is_flag++) {
        const char *name = new_channel(NULL);
        struct channel view;
        assert_ok(channel_open(name, SEGMENT_WRITE, &view));
        struct settings *settings = &view.shared->settings;
        settings->features |= is_flag ? 0 : (uint64_t)1 << 63;
        settings->flags |= is_flag ? 1U << 31 : 0;
        shmq_writer *w;
        assert_rc(SHMQ_ECORRUPT, shmq_writer_open(name, NULL, &w));
        settings->checksum = settings_checksum(settings, view.config.format);
        assert_rc(SHMQ_EVERSION, shmq_writer_open(name, NULL, &w));
        assert_contains(shmq_last_error(), "features");
        channel_close(&view);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_unknown_feature_or_flag_is_a_later_releases),
    };
    return RUN_TESTS(tests);
}
