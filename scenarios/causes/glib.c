// A GLib loop. Its three functions are declared here, since GLib's headers need pkg-config.
// link: -lglib-2.0
#include "handler.h"

unsigned g_timeout_add(unsigned milliseconds, int (*function)(void *), void *data);
void *g_main_loop_new(void *context, int is_running);
void g_main_loop_run(void *loop);

static int on_timer(void *unused)
{
	handle();
	return unused != NULL;
}

int main(int argc, char **argv)
{
	kind = argv[argc - 1];
	g_timeout_add(1, on_timer, NULL);
	g_main_loop_run(g_main_loop_new(NULL, 0));
	return 0;
}
