/* The parsers of numbers, sizes, times and rates: a value in range, or a refusal that sets nothing.
 */
#include "common/values.h"
#include "common/messages.h"
#include "fuzz/fuzz.h"

#include <math.h>
#include <string.h>

enum {
    UNSET = 12345,
};

static void check_text(const char *text)
{
    uint64_t number = UNSET;
    uint64_t bytes = UNSET;
    int64_t ns = UNSET;
    double rate = UNSET;
    bool is_number = parse_number(text, &number);
    bool is_size = parse_size(text, &bytes);
    bool is_time = parse_time(text, &ns);
    REQUIRE(is_number ? number <= INT64_MAX : number == UNSET);
    REQUIRE(is_size ? bytes <= INT64_MAX && size_text(bytes).text[0] : bytes == UNSET);
    REQUIRE(is_time ? ns >= 0 && time_text(ns).text[0] : ns == UNSET);
    REQUIRE(parse_rate(text, &rate) ? isfinite(rate) && rate > 0 : rate == UNSET);

    /* No sign, exponent or word passes for a quantity, and plain digits mean the same to each. */
    REQUIRE(!(is_size || is_time) || (strspn(text, "0123456789.") && !strpbrk(text, "+-xX")));
    if (is_number && !text[strspn(text, "0123456789")] && number < 1000000) {
        REQUIRE(is_size && bytes == number);
        REQUIRE(is_time && ns == (int64_t)number * 1000000000);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char likely[] = "0123456789099..//  kKmMgGtTiIbBnushdec-+x";
    char *text = must(calloc(size + 1, 1));
    check_text(memcpy(text, data, size));
    for (size_t i = 0; i < size; i++)
        text[i] = likely[data[i] % (sizeof likely - 1)];
    check_text(text);
    free(text);
    return 0;
}
