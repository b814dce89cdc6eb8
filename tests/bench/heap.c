// Ten million chunks of 32 to 144 bytes. Every fourth is freed if an argument is given.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CHUNKS = 10000000 };

int main(int argc, char **argv)
{
	(void)argv;
	void **doomed = NULL;
	unsigned seed = 1;
	for (int i = 0; i < CHUNKS; i++) {
		size_t size = 24 + (size_t)rand_r(&seed) % 8 * 16;
		void **volatile block = malloc(size);
		if (!block)
			return 1;
		memset(block, i, size);
		if (argc > 1 && i % 4 == 0) {
			*block = doomed;
			doomed = block;
		}
	}
	for (void **next; doomed; doomed = next) {
		next = *doomed;
		free(doomed);
	}
	if (write(STDOUT_FILENO, "ready\n", 6) == 6)
		pause();
}
