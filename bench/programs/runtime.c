// What translated WebAssembly needs of its host. Standard input holds the memory's first contents.

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 65536, MOST_PAGES = 4096, NOT_SUPPORTED = 58 };

// The translator knows this layout.
struct context {
    unsigned char *memory;
    uint64_t pages;
    uint64_t globals[30];
    struct { void *function; uint64_t type; } table[4096];
};

void entry(struct context *);

uint32_t grow_memory(struct context *context, uint32_t pages) {
    if (context->pages + pages > MOST_PAGES)
        return -1;
    context->pages += pages;
    return context->pages - pages;
}

uint32_t wasi_fd_write(struct context *context, uint32_t fd, uint32_t pieces, uint32_t count, uint32_t written) {
    const uint32_t *piece = (uint32_t *)(context->memory + pieces);
    uint32_t total = 0;
    for (; count > 0; count--, piece += 2)
        total += write(fd, context->memory + piece[0], piece[1]);
    *(uint32_t *)(context->memory + written) = total;
    return 0;
}

uint32_t wasi_fd_close(struct context *context, uint32_t fd) { return NOT_SUPPORTED; }

uint32_t wasi_fd_fdstat_get(struct context *context, uint32_t fd, uint32_t status) { return NOT_SUPPORTED; }

uint32_t wasi_fd_seek(struct context *context, uint32_t fd, uint64_t by, uint32_t from, uint32_t position) {
    return NOT_SUPPORTED;
}

void wasi_proc_exit(struct context *context, uint32_t status) { exit(status); }

int main(void) {
    static struct context context;
    size_t size = (size_t)MOST_PAGES * PAGE;
    context.memory = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (context.memory == MAP_FAILED)
        return 1;
    for (ssize_t filled = 0, got; (got = read(0, context.memory + filled, PAGE)) > 0;)
        filled += got;
    entry(&context);
}
