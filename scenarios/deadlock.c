// Two threads, or "three", each hold one account and want the next. Two bystanders queue behind.
#include "scenario.h"

static struct account {
	long balance;
	pthread_mutex_t mutex;
} accounts[3];
static pthread_barrier_t each_holds_one;
static int members, next_account;

FRAME static void transfer(struct account *from, struct account *to)
{
	pthread_mutex_lock(&from->mutex);
	announce("member");
	pthread_barrier_wait(&each_holds_one);
	pthread_mutex_lock(&to->mutex);
	to->balance += from->balance;
}

static void *clerk(void *unused)
{
	int own = next_account++;
	transfer(&accounts[own], &accounts[(own + 1) % members]);
	return unused;
}

static void *auditor(void *unused)
{
	announce("bystander");
	pthread_mutex_lock(&accounts[0].mutex);
	return unused;
}

int main(int argc, char **argv)
{
	members = VARIANT("three") ? 3 : 2;
	pthread_barrier_init(&each_holds_one, NULL, (unsigned)members);
	start_many(members, clerk, NULL);
	start_many(2, auditor, NULL);
	return ready_and_rest();
}
