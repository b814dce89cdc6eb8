// Three threads wait for an absl::Mutex, each on a futex of its own.
// link: -labsl_synchronization
#include "../scenario.h"

#include <absl/synchronization/mutex.h>

static absl::Mutex *mutex;

static void *use(void *role)
{
	if (!strcmp(static_cast<char *>(role), "waiter"))
		announce("waiter");
	absl::MutexLock lock(mutex);
	announce("holder");
	sleep(LIFETIME);
	return nullptr;
}

int main()
{
	char holder[] = "holder", waiter[] = "waiter";
	mutex = new absl::Mutex;
	start(use, holder);
	start_many(3, use, waiter);
	return ready_and_rest();
}
