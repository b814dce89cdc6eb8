// A libuv loop.
// link: -luv
#include "handler.h"

#include <uv.h>

static void on_timer(uv_timer_t *timer)
{
	(void)timer;
	handle();
}

int main(int argc, char **argv)
{
	uv_timer_t timer;
	kind = argv[argc - 1];
	uv_timer_init(uv_default_loop(), &timer);
	uv_timer_start(&timer, on_timer, 1, LIFETIME * 1000);
	return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
