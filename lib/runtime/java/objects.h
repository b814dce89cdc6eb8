// Objects in the Java heap. The address 0 is null, and every function accepts it.
#pragma once

#include "runtime/java/classes.h"

void survey_java_heap(struct jvm *jvm);

// The object that a handle of the JVM's, or a field, at this address refers to.
uint64_t object_in_handle(struct jvm *jvm, uint64_t address);
uint64_t object_in_slot(struct jvm *jvm, uint64_t address);

struct java_class *class_of(struct jvm *jvm, uint64_t object); // NULL if it is no object

// These give 0 if the object has no such field.
uint64_t reference_field(struct jvm *jvm, uint64_t object, const char *name);
uint64_t number_field(struct jvm *jvm, uint64_t object, const char *name, size_t size);

// A java.lang.String in UTF-8; NULL if it is empty or no string.
const char *java_string(struct jvm *jvm, uint64_t string);
