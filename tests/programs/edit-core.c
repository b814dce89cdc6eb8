// usage: edit-core no-files|many-segments|machine=N CORE
// Changes a core in place into one that is hard to come by.
#include "../../scenarios/scenario.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>

enum { FILLERS = 70000 };

static void hide_file_note(char *notes, size_t size)
{
	for (size_t at = 0; at < size;) {
		Elf64_Nhdr *note = (Elf64_Nhdr *)(notes + at);
		if (note->n_type == NT_FILE)
			note->n_type = 0x7777;
		at += sizeof *note + roundup(note->n_namesz, 4) + roundup(note->n_descsz, 4);
	}
}

// As the kernel lays it out: the headers, the contents, and last a section with the true count.
// The real segments come after the fillers, beyond the reach of a 16-bit count.
static void add_segments(const char *path, const char *old, size_t size)
{
	Elf64_Ehdr header = *(const Elf64_Ehdr *)old;
	const Elf64_Phdr *segments = (const Elf64_Phdr *)(old + header.e_phoff);
	size_t real = header.e_phnum, shift = sizeof header + (real + FILLERS) * sizeof *segments;
	header.e_phoff = sizeof header;
	header.e_phnum = PN_XNUM;
	header.e_shoff = shift + size;
	header.e_shentsize = sizeof(Elf64_Shdr);
	header.e_shnum = 1;
	header.e_shstrndx = SHN_UNDEF;
	CHECK(unlink(path) == 0);
	FILE *out = fopen(path, "w");
	CHECK(out);
	fwrite(&header, sizeof header, 1, out);
	for (size_t i = 0; i < real + FILLERS; i++) {
		Elf64_Phdr segment = { PT_LOAD, PF_R, 0, (1UL << 32) + i * 8192, .p_memsz = 4096 };
		if (i == 0 || i > FILLERS)
			segment = segments[i ? i - FILLERS : 0];
		segment.p_offset += shift;
		fwrite(&segment, sizeof segment, 1, out);
	}
	fwrite(old, size, 1, out);
	fwrite(&(Elf64_Shdr){ .sh_size = 1, .sh_info = real + FILLERS }, sizeof(Elf64_Shdr), 1,
	       out);
	CHECK(fclose(out) == 0);
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	int fd = open(argv[2], O_RDWR);
	size_t size = (size_t)lseek(fd, 0, SEEK_END);
	char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	CHECK(bytes != MAP_FAILED);
	Elf64_Ehdr *header = (Elf64_Ehdr *)bytes;
	const Elf64_Phdr *segments = (Elf64_Phdr *)(bytes + header->e_phoff);
	for (size_t i = 0; VARIANT("no-files") && i < header->e_phnum; i++)
		if (segments[i].p_type == PT_NOTE)
			hide_file_note(bytes + segments[i].p_offset, segments[i].p_filesz);
	if (VARIANT("many-segments"))
		add_segments(argv[2], bytes, size);
	if (strncmp(argv[1], "machine=", 8) == 0)
		header->e_machine = (uint16_t)atoi(argv[1] + 8);
	return 0;
}
