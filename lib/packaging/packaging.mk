# Installing, the source archive, the Debian package and the static programs.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/autopsy
BASHDIR ?= $(PREFIX)/share/bash-completion/completions
ZSHDIR ?= $(PREFIX)/share/zsh/site-functions

TEST_PACKAGES += zsh
PACKAGES += $(if $(call asked,deb),dpkg-dev) \
	$(if $(call asked,distcheck),$(TEST_PACKAGES) git dpkg-dev lintian bash-completion)

PROGRAMS = $(TOOLS) $(SCRIPT_TOOLS)
PAGES = $(wildcard man/*.[1-8])
EXAMPLES = $(wildcard lib/packaging/*.service formats/*.rules)

# A directory may have spaces in it, so make's functions never see one.
# $(call placed,DIRECTORY,FILES) is where those files go, quoted for the shell.
placed = $(foreach file,$(notdir $(2)),"$(DESTDIR)$(1)/$(file)")
section_of = $(MANDIR)/man$(subst .,,$(suffix $(1)))
# $(call install_completion,SHELL,FILE)
install_completion = text=$$(lib/packaging/completion $(1) $(PROGRAMS)) && rm -f $(2) && \
	printf '%s\n' "$$text" >$(2) && chmod 644 $(2)

# bash-completion loads the file that has the command's name.
install: all
	umask 022 && mkdir -p "$(DESTDIR)$(BINDIR)" "$(DESTDIR)$(DOCDIR)/examples" \
		"$(DESTDIR)$(BASHDIR)" "$(DESTDIR)$(ZSHDIR)"
	install -m 755 $(PROGRAMS) "$(DESTDIR)$(BINDIR)"
	@$(foreach page,$(PAGES),install -D -m 644 $(page) $(call placed,$(call section_of,$(page)),$(page)) &&) :
	install -m 644 README.md "$(DESTDIR)$(DOCDIR)"
	install -m 644 $(EXAMPLES) "$(DESTDIR)$(DOCDIR)/examples"
	@$(call install_completion,zsh,$(call placed,$(ZSHDIR),_autopsy))
	@$(call install_completion,bash,$(call placed,$(BASHDIR),autopsy))
	@for link in $(call placed,$(BASHDIR),$(filter-out %/autopsy,$(PROGRAMS))); do \
		ln -sf autopsy "$$link" || exit; done

uninstall:
	@rm -fv $(call placed,$(BINDIR),$(PROGRAMS)) $(call placed,$(BASHDIR),$(PROGRAMS)) \
		$(call placed,$(ZSHDIR),_autopsy) \
		$(foreach page,$(PAGES),$(call placed,$(call section_of,$(page)),$(page))) \
		$(call placed,$(DOCDIR),README.md) $(call placed,$(DOCDIR)/examples,$(EXAMPLES))
	@rmdir "$(DESTDIR)$(DOCDIR)/examples" "$(DESTDIR)$(DOCDIR)" 2>/dev/null || :

dist:
	@lib/packaging/make-dist autopsy-$(VERSION) $(BUILD)

# Debian has an unrelated package named autopsy.
DEB_NAME = autopsy-tools

# It is built apart, with the distribution's hardening.
deb_flags = $(1)="$$(DEB_BUILD_MAINT_OPTIONS=hardening=+all dpkg-buildflags --get $(1))"

deb: | $(call asked,deps)
	@command -v dpkg-buildflags >/dev/null || { echo "This needs dpkg-dev: run 'make deps deb'." >&2; exit 2; }
	@rm -rf $(BUILD)/deb/stage
	@$(MAKE) --no-print-directory install BUILD=$(BUILD)/deb BIN=$(BUILD)/deb/programs \
		$(foreach flags,CPPFLAGS CFLAGS LDFLAGS,$(call deb_flags,$(flags))) \
		DESTDIR=$(BUILD)/deb/stage/root PREFIX=/usr DOCDIR=/usr/share/doc/$(DEB_NAME) \
		ZSHDIR=/usr/share/zsh/vendor-completions
	@lib/packaging/make-deb $(DEB_NAME) $(VERSION) $(BUILD)/deb/stage $(BUILD)

# The static tools are one file under all their names, so that the libraries are there only once.
STATIC = $(BUILD)/autopsy-$(VERSION)-static

static: | $(call asked,deps)
	@$(MAKE) --no-print-directory $(BUILD)/static/multicall BUILD=$(BUILD)/static \
		CPPFLAGS='$(CPPFLAGS) -DAUTOPSY_STATIC' CFLAGS='$(CFLAGS) -ffunction-sections -fdata-sections'
	@rm -rf $(STATIC)
	@install -D -s $(BUILD)/static/multicall $(STATIC)/autopsy
	@for tool in $(filter-out autopsy,$(notdir $(TOOLS))); do ln $(STATIC)/autopsy $(STATIC)/$$tool || exit; done
	@echo "Wrote $(STATIC)/"

$(BUILD)/bin/%.renamed.o: $(BUILD)/bin/%.o
	@objcopy --redefine-sym main=$(subst -,_,$*)_main $< $@

# Capstone brings every processor that it knows, unless their entry points are defined first.
UNUSED_PROCESSORS = ARM EVM M680X M68K Mips PPC Sparc SystemZ TMS320C64x XCore
WITHOUT_PROCESSORS = $(foreach name,$(UNUSED_PROCESSORS),-Wl,--defsym=$(name)_global_init=0,--defsym=$(name)_option=0)

$(BUILD)/multicall: $(TOOLS:$(BIN)/%=$(BUILD)/bin/%.renamed.o) $(BUILD)/libautopsy.a
	lib/packaging/multicall $(notdir $(TOOLS)) >$@.c
	$(CC) $(CFLAGS) $(LDFLAGS) -static -Wl,--gc-sections $(WITHOUT_PROCESSORS) -o $@ $@.c $^ \
		$(LIBS) -lcapstone $(LDLIBS)

distcheck: | $(call asked,deps)
	@BATS_TEST_TIMEOUT=3600 tests/run tests/install

.PHONY: install uninstall dist deb static distcheck
