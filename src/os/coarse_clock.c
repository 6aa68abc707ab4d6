/* Finding the vDSO's clock, as vdso(7) describes. dlopen() could, but not in a static program. */
#include "os/coarse_clock.h"

#include <elf.h>
#include <string.h>
#include <sys/auxv.h>

int (*coarse_gettime)(clockid_t id, struct timespec *now) = clock_gettime;

#if defined(__x86_64__)

static const void *dynamic_table(const Elf64_Dyn *dynamic, uintptr_t bias, Elf64_Sxword tag)
{
    for (; dynamic && dynamic->d_tag != DT_NULL; dynamic++)
        if (dynamic->d_tag == tag)
            return (const void *)(bias + dynamic->d_un.d_ptr);
    return NULL;
}

__attribute__((constructor)) static void find_vdso_clock(void)
{
    uintptr_t image = getauxval(AT_SYSINFO_EHDR);
    if (!image)
        return;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const Elf64_Phdr *parts = (const Elf64_Phdr *)(image + header->e_phoff);
    const Elf64_Dyn *dynamic = NULL;
    uintptr_t bias = 0;
    for (const Elf64_Phdr *part = parts; part < parts + header->e_phnum; part++) {
        if (part->p_type == PT_LOAD && !bias)
            bias = image + part->p_offset - part->p_vaddr;
        if (part->p_type == PT_DYNAMIC)
            dynamic = (const Elf64_Dyn *)(image + part->p_offset);
    }
    const Elf64_Word *hash = dynamic_table(dynamic, bias, DT_HASH); /* [1] counts the symbols */
    const Elf64_Sym *symbols = dynamic_table(dynamic, bias, DT_SYMTAB);
    const char *names = dynamic_table(dynamic, bias, DT_STRTAB);
    for (Elf64_Word i = 0; hash && symbols && names && i < hash[1]; i++)
        if (strcmp(names + symbols[i].st_name, "__vdso_clock_gettime") == 0)
            coarse_gettime = (__typeof__(coarse_gettime))(bias + symbols[i].st_value);
}

#endif
