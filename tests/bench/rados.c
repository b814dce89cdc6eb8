// usage: rados FIFO
//
// Waits inside Ceph's C++ libraries, which read their configuration from the FIFO.

#include <dlfcn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	void *library = dlopen("librados.so.2", RTLD_NOW), *cluster;
	if (!library)
		return 77;
	int (*create)(void **, const char *) = dlsym(library, "rados_create");
	int (*read_file)(void *, const char *) = dlsym(library, "rados_conf_read_file");
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	if (create(&cluster, NULL) < 0)
		return 1;
	dprintf(STDOUT_FILENO, "ready\n");
	return read_file(cluster, argv[argc - 1]) < 0;
}
