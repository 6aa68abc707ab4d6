/* Fill the table of libshmq's calls, from the linked library or from another build. */
#include "library.h"

#include "trial.h"

#include <dlfcn.h>
#include <stdlib.h>

#define AS_LINKED(name) shmq_##name,
struct library library = {LIBRARY_CALLS(AS_LINKED)};

static void *find(void *loaded, const char *symbol)
{
    void *found = loaded != NULL ? dlsym(loaded, symbol) : NULL;
    if (found == NULL)
        trial_fail("%s", dlerror());
    return found;
}

void library_replace(const char *path)
{
#ifdef __SANITIZE_ADDRESS__
    trial_skip("a build with ASan cannot load a second libshmq");
#endif
    /* Given a bare name, dlopen() would search, and find the linked library. */
    char *file = realpath(path, NULL);
    require(file != NULL, "find the baseline");
    /* Without DEEPBIND, its calls to its own public functions would go to the linked library. */
    void *loaded = dlopen(file, RTLD_NOW | RTLD_DEEPBIND);
    free(file);
#define AS_LOADED(name) find(loaded, "shmq_" #name),
    library = (struct library){LIBRARY_CALLS(AS_LOADED)};
}
