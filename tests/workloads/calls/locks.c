/* Waits whose wakers are known.
 *
 *   locks two           two threads hold a mutex each, equally long; a third wants one of them
 *   locks pool          the same, beside threads that wait for work which never comes
 *   locks listen FIFO   reads until the writer has gone
 *   locks ring FIFO     writes 20 bytes, 20 ms apart
 */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "common.h"

enum { ROUNDS = 20 };
pthread_mutex_t wanted_lock = PTHREAD_MUTEX_INITIALIZER, private_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static volatile int held_rounds, taken_rounds;

FRAME void *hold_wanted(void *unused) {
    for (int round = 1; round <= ROUNDS; round++) {
        pthread_mutex_lock(&wanted_lock);
        held_rounds = round;
        nap(25000);
        pthread_mutex_unlock(&wanted_lock);
        while (taken_rounds < round) nap(1000);
    }
    return unused;
}

FRAME void *hold_private(void *unused) {
    for (int round = 1; round <= ROUNDS; round++) {
        pthread_mutex_lock(&private_lock);
        TIMED("hold_private", nap(25000));
        pthread_mutex_unlock(&private_lock);
    }
    return unused;
}

FRAME void want(void) { pthread_mutex_lock(&wanted_lock); sink++; }

FRAME void *contend(void *unused) {
    for (int round = 1; round <= ROUNDS; round++) {
        while (held_rounds < round) nap(1000);
        TIMED("want", want());
        pthread_mutex_unlock(&wanted_lock);
        taken_rounds = round;
    }
    return unused;
}

FRAME void *idle_worker(void *unused) {
    pthread_mutex_lock(&queue_lock);
    while (!pthread_cond_wait(&has_work, &queue_lock)) sink++;
    return unused;
}

FRAME void *idle_poller(void *unused) {
    struct epoll_event event;
    sink += epoll_wait(epoll_create1(0), &event, 1, -1);
    return unused;
}

FRAME void *idle_acceptor(void *unused) {
    /* An address of only a family asks the kernel to choose one. */
    sa_family_t family = AF_UNIX;
    int listener = socket(family, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&family, sizeof family) || listen(listener, 1)) exit(1);
    sink += accept(listener, NULL, NULL);
    return unused;
}

FRAME void idle_joiner(pthread_t thread) { pthread_join(thread, NULL); sink++; }
FRAME void hear(int fifo) { for (char byte; read(fifo, &byte, 1) > 0;) sink++; }
FRAME void ring_bell(int fifo) { nap(20000); sink += write(fifo, "", 1); }

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    begin();
    if (!strcmp(mode, "two") || !strcmp(mode, "pool")) {
        if (!strcmp(mode, "pool")) {
            for (int i = 0; i < 8; i++) spawn(idle_worker);
            spawn(idle_poller);
            spawn(idle_acceptor);
        }
        pthread_t threads[] = {spawn(hold_wanted), spawn(hold_private), spawn(contend)};
        for (int i = 0; i < 3; i++) idle_joiner(threads[i]);
    } else if (!strcmp(mode, "listen") && argc == 3) {
        int fifo = open(argv[2], O_RDONLY);
        TIMED("hear", hear(fifo));
    } else if (!strcmp(mode, "ring") && argc == 3) {
        int fifo = open(argv[2], O_WRONLY);
        for (int i = 0; i < ROUNDS; i++) ring_bell(fifo);
    } else {
        fputs("usage: see the top of locks.c\n", stderr);
        return 2;
    }
    return finish();
}
