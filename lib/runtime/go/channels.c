// Which channel a goroutine waits on.

#include "runtime/go/locks.h"

enum { MOST_CASES = 64, CHANNEL_TO_NEXT_CASE = -16 };

// A select that offers a value has work in hand, and one that only receives has not. No channel has
// senders and receivers waiting at once.
static void note_select(struct go_survey *survey, uint64_t waiter, struct goroutine *goroutine)
{
	struct snapshot *snapshot = survey->inspection->space->snapshot;
	const struct go_offsets *at = survey->layout->offsets;
	uint64_t channel, sender;
	for (size_t i = 0; waiter && i < MOST_CASES; i++) {
		if (!snapshot_word(snapshot, waiter + at->sudog_channel, &channel) ||
		    !snapshot_word(snapshot, channel + at->channel_senders, &sender) ||
		    !snapshot_word(snapshot, waiter + at->sudog_channel + CHANNEL_TO_NEXT_CASE,
		                   &waiter))
			return;
		if (sender) {
			goroutine->doing = "select (send)";
			goroutine->awaits = channel;
			return;
		}
	}
}

void note_channel_wait(struct go_survey *survey, const struct g *g, struct goroutine *goroutine)
{
	bool sends = same(goroutine->doing, "chan send");
	uint64_t channel;
	if (same(goroutine->doing, "select"))
		note_select(survey, g->waiting, goroutine);
	if ((!sends && !same(goroutine->doing, "chan receive")) ||
	    !snapshot_word(survey->inspection->space->snapshot,
	                   g->waiting + survey->layout->offsets->sudog_channel, &channel) ||
	    channel < PAGE)
		return;
	goroutine->awaits = channel;
	goroutine->lock = go_lock_at(survey, channel, channel + (sends ? CHANNEL_ROOM : 0),
	                             sends ? GO_SENDING : GO_RECEIVING);
}
