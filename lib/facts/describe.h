// From snapshots to the stream's facts.
#pragma once

#include "record/writer.h"
#include "snapshot/snapshot.h"
#include "symbol/search.h"

// Writes one snapshot of the stream, from snapshot to end, for processes captured together.
void describe_snapshots(struct writer *out, struct search *search, struct snapshot **snapshots,
                        size_t count);
