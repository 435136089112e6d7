/* Uses library.clif, statically or as a shared library. */
#include <pthread.h>
#include <stdio.h>

extern long counter;
extern __thread long own_tls;
extern void *const table[2];
long exported(long), thread_locals(void);
void *address_of_exported(void);
void report(long);

long c_variable[2] = {0, 2000};
__thread long c_tls = 300;

long replaceable(void) { return 77; }

static void *in_thread(void *unused) { return (void *)thread_locals(); }

int main(void) {
    counter += 5;
    report(32);
    printf("counter %ld\n", counter);
    printf("same addresses %d %d\n", address_of_exported() == exported, table[1] == &counter + 1);

    own_tls += 1;
    thread_locals();
    pthread_t thread;
    void *theirs;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, &theirs);
    printf("thread locals %ld %ld\n", thread_locals(), (long)theirs);
    return 0;
}
