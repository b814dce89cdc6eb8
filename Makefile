VERSION = 1.0.0

CFLAGS ?= -O2 -g
BUILD ?= .build
BIN ?= bin

OWN_CPPFLAGS = -D_GNU_SOURCE -DAUTOPSY_VERSION='"$(VERSION)"' -Ilib -Iformats
OWN_CFLAGS = -std=gnu11 -Wall -Wextra -Wshadow -Wno-missing-field-initializers

# Every tool is offered every library, and keeps only those that it calls.
LIBS = -Wl,--as-needed -ldw -lelf -liberty -ldeflate -lzstd -llz4 -llzma -lz -ldl -pthread

SOURCES = $(wildcard lib/*/*.c)
OBJECTS = $(SOURCES:%.c=$(BUILD)/%.o)
TOOLS = $(patsubst bin/%.c,$(BIN)/%,$(wildcard bin/*.c))

all: $(TOOLS)

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(OWN_CPPFLAGS) $(CPPFLAGS) $(OWN_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/lib/rules/builtin.o: $(wildcard formats/*.rules)

$(BUILD)/libautopsy.a: $(OBJECTS)
	@rm -f $@
	@$(AR) qcs $@ $^

$(TOOLS): $(BIN)/%: $(BUILD)/bin/%.o $(BUILD)/libautopsy.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) $(LDLIBS)

-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d)
