// Preloaded into a server, this adds SKEW seconds to its time of day.
#include <sys/time.h>
#include <time.h>

int gettimeofday(struct timeval *restrict tv, void *restrict zone) {
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	tv->tv_sec = now.tv_sec + SKEW;
	tv->tv_usec = now.tv_nsec / 1000;
	return 0;
}

time_t time(time_t *out) {
	struct timeval now;
	gettimeofday(&now, NULL);
	if (out) *out = now.tv_sec;
	return now.tv_sec;
}
