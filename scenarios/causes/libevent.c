// A libevent loop.
// link: -levent
#include "handler.h"

#include <event2/event.h>

static void on_timer(evutil_socket_t fd, short events, void *unused)
{
	(void)fd;
	(void)events;
	(void)unused;
	handle();
}

int main(int argc, char **argv)
{
	struct event_base *base = event_base_new();
	kind = argv[argc - 1];
	event_base_once(base, -1, EV_TIMEOUT, on_timer, NULL, &(struct timeval){ 0, 1000 });
	return event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
}
