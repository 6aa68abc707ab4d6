/* For builds without libFuzzer: run a target on the files named, or else on seeded random bytes. */
#include "fuzz/fuzz.h"
#include "support/random.h"

enum {
    RUNS = 1000,
};

static uint8_t bytes[1 << 16];

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "re");
        REQUIRE(file);
        LLVMFuzzerTestOneInput(bytes, fread(bytes, 1, sizeof bytes, file));
        fclose(file);
    }
    uint64_t state = 0;
    for (int run = 0; argc == 1 && run < RUNS; run++) {
        size_t size = random_next(&state) % 256;
        for (size_t i = 0; i < size; i++)
            bytes[i] = (uint8_t)random_next(&state);
        LLVMFuzzerTestOneInput(bytes, size);
    }
    return 0;
}
