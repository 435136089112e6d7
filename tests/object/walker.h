/* A runtime that walks frames by their chain and the tables of call sites, as an embedder would. */
#include "canaries.h"
#include <stdlib.h>
#include <sys/mman.h>

enum kind { END, TAG, DEFAULT, CONTEXT, REFERENCE, PATCH };

struct entry {
    enum kind kind;
    long first, second;
};

struct site {
    void *function;
    long return_offset, frame_size;
    struct entry entries[24];
};

extern const struct site sites[];

struct frame {
    char *sp, **link;
    const struct site *site;
};

/* Goes to the caller's frame. Its site is null if the caller is not in the table. */
static void step(struct frame *frame) {
    char **link = (char **)frame->link[0];
#ifdef __powerpc64__
    char *pc = link[2], *top = link[0];
#else
    char *pc = frame->link[1], *top = (char *)link + 16;
#endif
    const struct site *site = sites;
    while (site->function && (char *)site->function + site->return_offset != pc) site++;
    *frame = (struct frame){top - site->frame_size, link, site->function ? site : NULL};
}

#define EACH_FRAME(frame, start) \
    for (struct frame frame = {.link = (char **)(start)}; step(&frame), frame.site;)

#define EACH_ENTRY(entry, site) for (const struct entry *entry = (site)->entries; entry->kind; entry++)

/* Moves every object that a frame refers to, and spoils the old copy. */
__attribute__((noinline)) void collect(void) {
    EACH_FRAME(frame, __builtin_frame_address(0))
        EACH_ENTRY(entry, frame.site)
            if (entry->kind == REFERENCE) {
                long **slot = (long **)(frame.sp + entry->first), *moved = malloc(sizeof *moved);
                *moved = **slot + 1;
                **slot = -1000000;
                *slot = moved;
            }
}

struct landing {
    char *pc, *sp, **link;
    long payloads[2];
} landing;

/* `throw` passes its own frame. A tag matches under the context that equals the first payload. */
struct landing *find_handler(long tag, long first, long second, char **start) {
    EACH_FRAME(frame, start) {
        long context = first;
        EACH_ENTRY(entry, frame.site) {
            if (entry->kind == CONTEXT) context = *(long *)(frame.sp + entry->first);
            if (entry->kind == DEFAULT || (entry->kind == TAG && entry->second == tag && context == first)) {
                landing = (struct landing){(char *)frame.site->function + entry->first, frame.sp, frame.link, {first, second}};
                return &landing;
            }
        }
    }
    abort();
}

/* throw(tag, first, second) restores no registers, and so leaves a direct caller's as they were. */
__asm__(".text; .globl throw; .type throw, %function; throw:\n"
#ifdef __powerpc64__
        "mflr 0; std 0, 16(1); stdu 1, -32(1); mr 6, 1\n"
        "bcl 20, 31, 1f; 1: mflr 2; addis 2, 2, .TOC. - 1b@ha; addi 2, 2, .TOC. - 1b@l\n"
#ifdef __PCREL__
        "bl find_handler@notoc\n"
#else
        "bl find_handler; nop\n"
#endif
        "ld 0, 0(3); mtctr 0; ld 1, 8(3); ld 4, 32(3); ld 3, 24(3); li 2, 0; bctr\n"
#else
        "stp x29, x30, [sp, -16]!; mov x3, sp; bl find_handler\n"
        "ldp x16, x17, [x0]; mov sp, x17; ldr x29, [x0, 16]; ldp x0, x1, [x0, 24]; br x16\n"
#endif
);

/* Replaces every patchable call with no-ops. */
void patch_out(void) {
#ifdef __powerpc64__
    const unsigned nop = 0x60000000;
#else
    const unsigned nop = 0xd503201f;
#endif
    for (const struct site *site = sites; site->function; site++)
        EACH_ENTRY(entry, site)
            if (entry->kind == PATCH) {
                char *start = (char *)site->function + entry->first, *end = (char *)site->function + entry->second;
                char *page = (char *)((long)start & -4096);
                if (mprotect(page, end - page, PROT_READ | PROT_WRITE | PROT_EXEC)) abort();
                for (char *word = start; word < end; word += 4) memcpy(word, &nop, 4);
                __builtin___clear_cache(start, end);
            }
}
