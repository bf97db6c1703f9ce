/* Keeps a fork by another thread from copying the process at a bad moment: while a library is half
 * loaded, or while a lock is held that the child could never release. */
#ifndef BASE_FORKS_H
#define BASE_FORKS_H

/* A fork waits until every thread has left the stretch between these two. Stretches may nest, and
 * at most MOST_HOLDERS threads are in one at once. */
enum { MOST_HOLDERS = 96 };
void hold_off_forks(void);
void allow_forks(void);

/* Makes forks do that waiting before they run any handler that has been registered so far. */
void wait_first_at_forks(void);

/* Sleeps for a moment, in a wait that is rare and may be long. */
void nap(void);

#endif
