// Is ended by a watchdog of its own: a timer that sends SIGABRT.
#include "../../scenarios/scenario.h"

#include <signal.h>
#include <time.h>

int main(void)
{
	timer_t timer;
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGABRT };
	for (int i = 0; i < 3; i++) // so that the last one's id could pass for a PID
		CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	CHECK(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1 }, NULL) == 0);
	return (int)sleep(LIFETIME);
}
