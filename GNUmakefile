# Builds Weave into build/stage, a tree laid out as `make install` lays out PREFIX.
# Each part of the project describes itself in a *.mk file beside its sources.

VERSION := 0.3.0
PREFIX ?= /usr/local
BUILD ?= build
STAGE := $(BUILD)/stage
# Below PREFIX: the agent, the shell helper and all else that users do not run by name.
PRIVATE := lib/weave

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes \
	-Wmissing-prototypes -Wundef -Wvla $(WERROR)
INCLUDES := -I. -I$(BUILD) -D_GNU_SOURCE -DWEAVE_VERSION='"$(VERSION)"'
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
# EXTRA_CFLAGS is for target-specific settings.
COMPILE_FLAGS = -std=gnu11 -pthread $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(EXTRA_CFLAGS)
LINK = $(CC) -pthread $(CFLAGS) $(SANITIZE_FLAGS) -Wl,--as-needed $(LDFLAGS)

# The objects of every C file in and below the given directories.
objects_under = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(shell find $(1) -name '*.c')))
# pkg-config, silent so that `make check` can start before the packages are there.
package_cflags = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I $(1) 2>/dev/null))
package_libs = $(shell pkg-config --libs $(1) 2>/dev/null)

# What a *.mk file may add to.
STAGED :=          # files under $(STAGE): built by `make`, copied by `make install`
TEMPLATES :=       # PATH=SOURCE: staged and installed with @PREFIX@ and @VERSION@ filled in
GENERATED :=       # headers that must exist before anything compiles
TEST_PROGRAMS :=   # built for `make check`
BENCH_PROGRAMS :=  # built for `make bench`
NOT_TIDIED :=      # C files that this machine lacks the headers for
METRICS_LIBS :=
AGENT_LIBS :=
CLIENT_LIBS :=
BUILD_PACKAGES := gcc libc6-dev pkg-config
DEMO_PACKAGES :=
CHECK_PACKAGES :=
BENCH_PACKAGES :=
UNPACKED_PACKAGES := # for tests and benchmarks, but never installed, since they start services

# $(eval $(call stage_copy,PATH,SOURCE)) stages a file as it is.
define stage_copy
STAGED += $(STAGE)/$(1)
$(STAGE)/$(1): $(2)
	@mkdir -p $$(@D)
	@cp --remove-destination $$< $$@
endef

.PHONY: all install uninstall check-prefix clean
.DELETE_ON_ERROR:
.SECONDARY:
all:

include $(sort $(shell find metrics pmda shell client man -name '*.mk'))
include $(sort $(shell find qa -mindepth 2 -name '*.mk'))
include qa/qa.mk

template_path = $(word 1,$(subst =, ,$(1)))
template_source = $(word 2,$(subst =, ,$(1)))
# The prefix travels in the environment, so that no character in it is special.
fill_template = WEAVE_PREFIX='$(subst ','\'',$(1))' awk -v version=$(VERSION) \
	'{ gsub(/@VERSION@/, version); n = split($$0, part, /@PREFIX@/); line = part[1]; \
	   for (i = 2; i <= n; i++) line = line ENVIRON["WEAVE_PREFIX"] part[i]; print line }'

define stage_template
$(STAGE)/$(call template_path,$(1)): $(call template_source,$(1))
	@mkdir -p $$(@D)
	@$$(call fill_template,$(abspath $(STAGE))) $$< >$$@
all: $(STAGE)/$(call template_path,$(1))
endef
$(foreach template,$(TEMPLATES),$(eval $(call stage_template,$(template))))

all: $(STAGED)

$(BUILD)/obj/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(CC) $(COMPILE_FLAGS) $(CFLAGS) $(SANITIZE_FLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/%.a:
	@rm -f $@
	@$(AR) rcs $@ $^

# In the environment, so that the shell takes no character of it for syntax.
install uninstall: export TARGET = $(DESTDIR)$(PREFIX)
install check-prefix: export WEAVE_PREFIX = $(PREFIX)

# The prefix is written into pkg-config files, search paths and shell scripts.
check-prefix:
	@case $$WEAVE_PREFIX in \
	[!/]* | '') echo "PREFIX must be an absolute path" >&2; exit 2 ;; \
	*[\#:\$$\"\`\\[:cntrl:]]*) \
		printf '%s\n' 'PREFIX cannot have # : $$ " ` \ or a control character' >&2; exit 2 ;; \
	esac

define install_template
	@install -d "$$TARGET/$(dir $(call template_path,$(1)))"
	@$(call fill_template,$(PREFIX)) $(call template_source,$(1)) \
		>"$$TARGET/$(call template_path,$(1))"
	@chmod 644 "$$TARGET/$(call template_path,$(1))"

endef

install: check-prefix all
	@set -e; for file in $(STAGED:$(STAGE)/%=%); do \
		from=$(STAGE)/$$file to="$$TARGET/$$file"; \
		if [ -h $$from ]; then install -d "$${to%/*}"; cp -Pf $$from "$$to"; \
		elif [ -x $$from ]; then install -D -m 755 $$from "$$to"; \
		else install -D -m 644 $$from "$$to"; fi; \
	done
	$(foreach template,$(TEMPLATES),$(call install_template,$(template)))
	@printf 'Installed under %s. To add the agent to the system'"'"'s pmcd, run as root:\n' "$$TARGET"
	@printf '  %s\n' "$$WEAVE_PREFIX/$(PRIVATE)/Install"

INSTALLED = $(STAGED:$(STAGE)/%=%) $(foreach template,$(TEMPLATES),$(call template_path,$(template)))

uninstall: check-prefix
	@if [ /etc/pcp.sh -ef "$$TARGET/$(PRIVATE)/pcp.sh" ]; then \
		printf 'pmcd still has the agent; first run %s\n' "$$TARGET/$(PRIVATE)/Remove" >&2; exit 1; fi
	@set -e; for file in $(INSTALLED); do rm -f "$$TARGET/$$file"; done
	@find "$$TARGET/$(PRIVATE)" "$$TARGET/share/doc/weave" -type d -empty -delete 2>/dev/null || true

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
