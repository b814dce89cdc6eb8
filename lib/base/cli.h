// What every tool does first and last: options, --help, --version and the exit status.
#pragma once

#include "base/why.h"

enum { EXIT_TEST = 1, EXIT_TROUBLE = 2 };

struct cli_words {
	const char **at;
	size_t count;
};

void cli_add_word(struct cli_words *words, const char *word);

// Exactly one of flag, text, number and words says where the option's value goes.
struct cli_option {
	const char *name;
	char letter;
	const char *value; // its name in the help; NULL for a flag
	const char *help;
	bool *flag;
	const char **text;
	uint64_t *number;
	struct cli_words *words; // for an option that repeats
};

struct cli {
	const char *name, *usage, *summary;
	const struct cli_option *options; // up to one without a name
	bool takes_command;               // whose own options follow the first operand
};

// Parses the options and returns the operands, which end with NULL.
char **cli_start(const struct cli *cli, int argc, char **argv);

// Reads an option's value, which is a positive number of seconds such as 10 or 0.5.
uint64_t cli_milliseconds(const char *option, const char *seconds);

// Flushes standard output. Returns the status, or 2 if anything failed to be written.
int cli_finish(int status);

PRINTF(1, 2) _Noreturn void cli_die(const char *format, ...);
PRINTF(1, 2) _Noreturn void cli_misuse(const char *format, ...); // also points to --help
