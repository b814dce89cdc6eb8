// A loop that reads /dev/zero: nearly always inside read, and never blocked there.
#include "scenario.h"

#include <fcntl.h>

static char buffer[8 << 20];

FRAME static void drain_device(int device)
{
	while (read(device, buffer, sizeof buffer) > 0)
		continue;
}

static void *reader(void *unused)
{
	int device = open("/dev/zero", O_RDONLY);
	announce("busy");
	drain_device(device);
	return unused;
}

int main(void)
{
	start(reader, NULL);
	return ready_and_rest();
}
