#include "runtime/java/objects.h"

#include "runtime/java/collectors.h"

enum { LONGEST_STRING = 512 }; // in bytes

static struct packing read_packing(struct jvm *jvm, uint64_t option, uint64_t base, uint64_t shift)
{
	return (struct packing){ jvm_number(jvm, option, 1), jvm_word(jvm, base),
		                 jvm_number(jvm, shift, 4) % 32 };
}

void survey_java_heap(struct jvm *jvm)
{
	const struct layout *layout = jvm->layout;
	jvm->collector = find_collector(jvm);
	jvm->oops = read_packing(jvm, layout->narrow_oops, layout->narrow_oop_base,
	                         layout->narrow_oop_shift);
	jvm->class_pointers = read_packing(jvm, layout->narrow_classes, layout->narrow_class_base,
	                                   layout->narrow_class_shift);
}

static uint64_t unpack(struct jvm *jvm, const struct packing *packing, uint64_t address)
{
	if (!packing->is_narrow)
		return jvm_word(jvm, address);
	uint64_t narrow = jvm_number(jvm, address, 4);
	return narrow ? packing->base + (narrow << packing->shift) : 0;
}

uint64_t object_in_handle(struct jvm *jvm, uint64_t address)
{
	return current_address(jvm, jvm_word(jvm, jvm_word(jvm, address)));
}

uint64_t object_in_slot(struct jvm *jvm, uint64_t address)
{
	return current_address(jvm, unpack(jvm, &jvm->oops, address));
}

struct java_class *class_of(struct jvm *jvm, uint64_t object)
{
	struct java_class *class = class_at(
		jvm, unpack(jvm, &jvm->class_pointers, object + jvm->layout->object_class));
	jvm->losses += object && !class;
	return class;
}

uint64_t reference_field(struct jvm *jvm, uint64_t object, const char *name)
{
	uint64_t offset = class_field_offset(jvm, class_of(jvm, object), name);
	return offset ? object_in_slot(jvm, object + offset) : 0;
}

uint64_t number_field(struct jvm *jvm, uint64_t object, const char *name, size_t size)
{
	uint64_t offset = class_field_offset(jvm, class_of(jvm, object), name);
	return offset ? jvm_number(jvm, object + offset, size) : 0;
}

static void add_utf16(struct text *text, const uint16_t *units, size_t count)
{
	enum { HIGH = 0xd800, LOW = 0xdc00, HALF = 0x400, FIRST_PAIR = 0x10000 };
	for (size_t i = 0; i < count; i++) {
		uint32_t code = units[i];
		if (code - HIGH < HALF && i + 1 < count && (uint32_t)units[i + 1] - LOW < HALF)
			code = FIRST_PAIR + (code - HIGH) * HALF + (units[++i] - LOW);
		text_add_utf8(text, code);
	}
}

const char *java_string(struct jvm *jvm, uint64_t string)
{
	uint16_t units[LONGEST_STRING / 2];
	uint64_t array = reference_field(jvm, string, "value"),
		 length_at = jvm->layout->object_class + (jvm->class_pointers.is_narrow ? 4 : 8);
	const struct java_class *class = class_of(jvm, array);
	size_t size = jvm_number(jvm, array + length_at, 4);
	size = MIN(size, sizeof units);
	if (!class || !same(class->name, "[B") || !size ||
	    !jvm_read(jvm, array + roundup(length_at + 4, 8), units, size))
		return NULL;
	CLEANUP(text_free) struct text text = { 0 };
	if (number_field(jvm, string, "coder", 1))
		add_utf16(&text, units, size / 2);
	else
		for (size_t i = 0; i < size; i++)
			text_add_utf8(&text, ((const uint8_t *)units)[i]);
	return arena_string(jvm->arena, text_string(&text));
}
