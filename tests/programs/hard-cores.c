// usage: hard-cores threads|segments|bytes|note COUNT
// Prints the beginning of a core that claims so many of them.
#include "../../scenarios/scenario.h"

#include <elf.h>
#include <stddef.h>

#define PUT(...) CHECK(fwrite(&(__VA_ARGS__), sizeof(__VA_ARGS__), 1, stdout) == 1)

enum { STATUS_SIZE = 336 };

struct note_start {
	Elf64_Nhdr header;
	char name[8];
};

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	uint64_t count = strtoull(argv[2], NULL, 10);
	uint64_t more_threads = VARIANT("threads") ? count - 1 : 0;
	uint32_t note_size = VARIANT("note") ? (uint32_t)count : 0;
	struct {
		Elf64_Ehdr header;
		Elf64_Shdr counter;
		Elf64_Phdr notes, memory;
		struct note_start status;
		char registers[STATUS_SIZE];
		struct note_start files;
	} start = {
		{ { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		  ET_CORE,
		  EM_X86_64,
		  .e_shoff = sizeof start.header,
		  .e_phoff = sizeof start.header + sizeof start.counter,
		  .e_phentsize = sizeof start.notes,
		  .e_phnum = PN_XNUM },
		{ .sh_info = VARIANT("segments") ? (uint32_t)count : 2 },
		{ PT_NOTE, .p_offset = offsetof(__typeof__(start), status),
		  .p_filesz = STATUS_SIZE + (2 + more_threads) * sizeof start.status + note_size },
		{ PT_LOAD, .p_filesz = VARIANT("bytes") ? count : 0 },
		{ { 5, STATUS_SIZE, NT_PRSTATUS }, "CORE" },
		.files = { { 5, note_size, note_size ? NT_FILE : 0 }, "CORE" },
	};
	PUT(start);
	for (uint64_t i = 0; i < more_threads; i++) // without registers, to keep the file small
		PUT((struct note_start){ { 5, 0, NT_PRSTATUS }, "CORE" });
	return 0;
}
