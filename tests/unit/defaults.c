/* The functions that fill in each *_INIT default. */
#include "support/fixture.h"

#include <shmq/defaults.h>
#include <string.h>

#define CHECK(type, initializer)                                                                   \
    do {                                                                                           \
        static const type expected = initializer;                                                  \
        type actual;                                                                               \
        memset(&actual, 0xff, sizeof actual);                                                      \
        assert_ok(type##_init(&actual, sizeof actual));                                            \
        assert_memory_equal(&actual, &expected, sizeof actual);                                    \
        checked++;                                                                                 \
    } while (0)

/* A macro that has no function in shmq/defaults.h fails to compile here. */
static void each_macro_has_a_function_that_gives_the_same(void **state)
{
    int checked = 0;
#include "defaults.inc"
    assert_true(checked >= 19);
}

static void an_older_callers_struct_is_not_overrun(void **state)
{
    shmq_config config = {.max_size = 7};
    assert_ok(shmq_config_init(&config, offsetof(shmq_config, max_size)));
    assert_int_equal(config.struct_size, offsetof(shmq_config, max_size));
    assert_int_equal(config.capacity, 1024);
    assert_int_equal(config.max_size, 7);
}

static void a_newer_callers_fields_are_zeroed_so_that_it_is_accepted(void **state)
{
    struct {
        shmq_config config;
        uint64_t newer;
    } grown = {.newer = 7};
    assert_ok(shmq_config_init(&grown.config, sizeof grown));
    assert_int_equal(grown.newer, 0);
    assert_ok(shmq_create(unique_name(), &grown.config));
}

static void a_size_that_no_struct_has_is_refused(void **state)
{
    shmq_config config;
    assert_rc(SHMQ_EINVAL, shmq_config_init(NULL, sizeof config));
    assert_rc(SHMQ_EINVAL, shmq_config_init(&config, 3));
    assert_rc(SHMQ_EINVAL, shmq_config_init(&config, 4097));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_macro_has_a_function_that_gives_the_same),
        TEST(an_older_callers_struct_is_not_overrun),
        TEST(a_newer_callers_fields_are_zeroed_so_that_it_is_accepted),
        TEST(a_size_that_no_struct_has_is_refused),
    };
    return RUN_TESTS(tests);
}
