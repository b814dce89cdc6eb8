// Three threads wait in the C++ standard library, behind one that sleeps. The variant says on what.
#include "../scenario.h"

#include <future>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>

namespace shop
{

std::mutex plain;
std::recursive_mutex recursive;
std::timed_mutex timed;
std::shared_mutex shared;
std::promise<int> promise;
std::shared_future<int> future = promise.get_future().share();
std::string kind;

struct Catalogue {
	FRAME static int load();
	FRAME static int instance();
	FRAME static void query();
};

int Catalogue::load()
{
	std::scoped_lock all(plain, recursive, timed, shared);
	announce("holder");
	return static_cast<int>(sleep(LIFETIME));
}

int Catalogue::instance()
{
	static int loaded = load();
	return loaded;
}

void Catalogue::query()
{
	announce("waiter");
	if (kind == "mutex")
		plain.lock();
	if (kind == "recursive")
		recursive.lock();
	if (kind == "timed" && timed.try_lock_for(std::chrono::seconds(LIFETIME)))
		timed.unlock();
	if (kind == "shared")
		shared.lock_shared();
	if (kind == "future")
		future.wait();
	instance();
	NO_TAIL_CALL();
}

} // namespace shop

int main(int argc, char **argv)
{
	shop::kind = argv[argc - 1];
	std::thread(shop::Catalogue::instance).detach();
	await_announcements(1);
	for (int i = 0; i < 3; i++)
		std::thread(shop::Catalogue::query).detach();
	await_announcements(4);
	return ready_and_rest();
}
