#include "symbol/go_table.h"

#include <string.h>

static const uint32_t since_1_18 = 0xfffffff0, since_1_20 = 0xfffffff1;

// The 32-bit words of a function's record. Go 1.20 put one more before the flags.
enum { NAME = 1, SIZE_PROGRAM = 4, FILE_PROGRAM, LINE_PROGRAM, EXTRA_COUNT, UNIT, FLAGS };
enum { TOP_FRAME = 1 << 8, WRITES_SP = 1 << 9, INLINING_EXTRA = 2 };

Elf_Data *go_table_section(const struct image *image)
{
	Elf_Data *data = image_section_data(image, ".gopclntab");
	return data ? data : image_section_data(image, ".data.rel.ro.gopclntab");
}

void go_table_open(struct go_table *table, const struct image *image)
{
	struct go_header *header = &table->header;
	Elf_Data *data = go_table_section(image);
	if (!data || data->d_size < sizeof *header)
		return;
	memcpy(header, data->d_buf, sizeof *header);
	if ((header->magic != since_1_18 && header->magic != since_1_20) ||
	    header->pointer_size != 8 || header->function_count > data->d_size / 8)
		return;
	Elf_Scn *text = image_section(image, ".text");
	if (!header->text && text) // left for the loader to fill in
		header->text = elf64_getshdr(text)->sh_addr;
	table->bytes = data->d_buf;
	table->size = data->d_size;
}

static uint32_t word_at(const struct go_table *table, uint64_t start, uint64_t index)
{
	uint32_t word = 0;
	if (start + 4 * index <= table->size - sizeof word)
		memcpy(&word, table->bytes + (start + 4 * index), sizeof word);
	return word;
}

static const char *string_at(const struct go_table *table, uint64_t offset)
{
	bool is_whole =
		offset < table->size && memchr(table->bytes + offset, 0, table->size - offset);
	return is_whole ? (const char *)table->bytes + offset : NULL;
}

static uint32_t next_varint(const struct go_table *table, uint64_t *at)
{
	uint32_t value = 0;
	for (unsigned shift = 0; shift < 32 && *at < table->size; shift += 7) {
		uint8_t byte = table->bytes[(*at)++];
		value |= (uint32_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return value;
}

// A program is pairs: a change to the value, and for how many instructions the new value holds.
static int32_t value_at(const struct go_table *table, uint32_t program, uint64_t distance)
{
	uint64_t at = table->header.programs + program, covered = 0;
	uint32_t value = UINT32_MAX;
	while (program && covered <= distance) {
		uint32_t change = next_varint(table, &at);
		uint64_t length =
			(uint64_t)next_varint(table, &at) * table->header.instruction_size;
		if (!length || (!change && covered))
			return -1;
		value += change & 1 ? ~(change >> 1) : change >> 1;
		covered += length;
	}
	return (int32_t)value;
}

static void locate(const struct go_table *table, uint64_t record, uint64_t extras,
                   uint64_t distance, struct go_function *function)
{
	int32_t file = value_at(table, word_at(table, record, FILE_PROGRAM), distance);
	int32_t line = value_at(table, word_at(table, record, LINE_PROGRAM), distance);
	bool is_inlined = word_at(table, record, EXTRA_COUNT) > INLINING_EXTRA &&
	                  value_at(table, word_at(table, extras, INLINING_EXTRA), distance) >= 0;
	if (file < 0 || line <= 0 || is_inlined)
		return;
	uint64_t index = (uint64_t)word_at(table, record, UNIT) + (uint64_t)file;
	function->file =
		string_at(table, table->header.files + word_at(table, table->header.units, index));
	function->line = (unsigned)line;
}

// The index is pairs: where a function's code is, and where its record is. One more ends the code.
bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function)
{
	const struct go_header *header = &table->header;
	uint64_t offset = address - header->text, low = 0, high = header->function_count;
	if (!table->bytes || offset < word_at(table, header->functions, 0) ||
	    offset >= word_at(table, header->functions, 2 * high))
		return false;
	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;
		*(word_at(table, header->functions, 2 * middle) <= offset ? &low : &high) = middle;
	}
	uint64_t distance = offset - word_at(table, header->functions, 2 * low);
	uint64_t record = header->functions + word_at(table, header->functions, 2 * low + 1);
	uint64_t flags_index = FLAGS + (header->magic == since_1_20);
	uint32_t flags = word_at(table, record, flags_index);
	*function = (struct go_function){
		.entry = address - distance,
		.name = string_at(table, header->names + word_at(table, record, NAME)),
		.frame_size = value_at(table, word_at(table, record, SIZE_PROGRAM), distance),
		.is_outermost = flags & TOP_FRAME,
		.switches_stacks = flags & WRITES_SP,
	};
	locate(table, record, record + 4 * (flags_index + 1), distance, function);
	return true;
}
