// What ap-stacks does with each operand: cores become facts, and a stream is passed on with its
// core records expanded and its nameless frames resolved.
#pragma once

#include "facts/describe.h"

struct expander {
	struct writer *out;
	struct search *search;
	bool failed; // a message has said why

	struct arena arena;
	LIST(struct capture_group) waiting; // for the other cores of their capture
};

void expand_operand(struct expander *expander, const char *path);
void expander_finish(struct expander *expander);
