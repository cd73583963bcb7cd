# The targets that test, lint and measure. check, lint and bench first install what they lack.

.PHONY: check unit unit-sanitized system test-programs unpacked bench bench-programs
.PHONY: lint format tidy symbols

DEMO_PACKAGES += pcp
CHECK_PACKAGES += check tmux jq curl xz-utils zstd procps util-linux iproute2 patchelf
UNPACKED_PACKAGES += chrony logrotate lttng-tools openssh-server sasl2-bin slapd \
	systemd-journal-remote
# Lint compiles the tests and benchmarks but runs none, so of their packages it needs only headers.
LINT_PACKAGES = clang-format clang-tidy shellcheck mandoc check \
	$(filter %-dev,$(CHECK_PACKAGES) $(BENCH_PACKAGES))

JOBS ?= $(shell nproc)
SUBMAKE = $(MAKE) --no-print-directory -j$(JOBS)
need_packages = qa/packaging/need-packages \
	$(filter-out $(UNPACKED_PACKAGES),$(sort $(BUILD_PACKAGES) $(1)))

UNIT_TESTS := $(patsubst qa/unit/%.c,%,$(wildcard qa/unit/test_*.c))
UNIT ?= $(UNIT_TESTS)
UNIT_SUPPORT := $(filter-out $(BUILD)/obj/qa/unit/test_%,$(call objects_under,qa/unit))
$(BUILD)/libunit.a: $(UNIT_SUPPORT)

$(BUILD)/unit/%: $(BUILD)/obj/qa/unit/%.o $(BUILD)/libunit.a $(BUILD)/libclient.a \
		$(BUILD)/libagent.a $(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(call package_libs,check) \
		$(CLIENT_LIBS) $(AGENT_LIBS) $(METRICS_LIBS)

# `make unit UNIT=test_filter` runs one file's tests.
unit: $(UNIT:%=run-%)
$(UNIT_TESTS:%=run-%): run-%: $(BUILD)/unit/%
	@output=$$($< 2>&1); status=$$?; printf '%s\n' "$$output"; exit $$status
.PHONY: $(UNIT_TESTS:%=run-%)

unit-sanitized:
	@$(SUBMAKE) unit BUILD=$(BUILD)/sanitized SANITIZE=address,undefined CFLAGS='-O1 -g'

test-programs: all $(TEST_PROGRAMS)

# Tests get the Python of CHECK_PACKAGES. A version manager's stand-in takes 0.2 s to start.
unpacked:
	@qa/packaging/unpack-packages $(BUILD)/unpacked $(sort $(UNPACKED_PACKAGES))
	@[ ! -x /usr/bin/python3 ] || { mkdir -p $(BUILD)/unpacked/bin && \
		ln -sf /usr/bin/python3 $(BUILD)/unpacked/bin; }

# `make system SYSTEM='agent access:remote'` runs a file, or those of its tests that match.
system: test-programs unpacked
	@WEAVE_BUILD=$(abspath $(BUILD)) qa/system/run $(SYSTEM)

check:
	@$(call need_packages,$(DEMO_PACKAGES) $(CHECK_PACKAGES))
	@$(SUBMAKE) unit
	@$(SUBMAKE) unit-sanitized
	@$(SUBMAKE) system

bench-programs: all $(BENCH_PROGRAMS)

# `make bench BENCH=shell` runs qa/bench/shell.sh alone.
bench:
	@$(call need_packages,$(DEMO_PACKAGES) $(CHECK_PACKAGES) $(BENCH_PACKAGES))
	@$(SUBMAKE) bench-programs unpacked
	@WEAVE_BUILD=$(abspath $(BUILD)) qa/bench/run $(BENCH)

SOURCE_DIRECTORIES := metrics pmda shell client qa
C_FILES = $(sort $(shell find $(SOURCE_DIRECTORIES) -name '*.[ch]' -o -name '*.cc'))
SHELL_FILES = $(sort $(shell find $(SOURCE_DIRECTORIES) -name '*.sh' -o -name '*.bash') \
	$(shell grep -rlIE '^\#!.*[/ ](ba)?sh$$' $(SOURCE_DIRECTORIES) .ci))

# The analyser's default of 225,000 steps a function takes several times as long.
ANALYSER_FLAGS := -Xclang -analyzer-config -Xclang max-nodes=25000

# A file is tidied again whenever its object is rebuilt.
$(BUILD)/tidy/%.ok: %.c $(BUILD)/obj/%.o .clang-tidy
	@mkdir -p $(@D)
	@echo "  TIDY  $<"
	@clang-tidy --quiet $< -- $(COMPILE_FLAGS) $(ANALYSER_FLAGS) -Wno-unknown-warning-option \
		>$@.log 2>&1 || \
		{ cat $@.log; exit 1; }
	@touch $@

# `make tidy TIDY='pmda/intake/sink.c'` checks some files only.
TIDY ?= $(filter-out $(NOT_TIDIED),$(filter %.c,$(C_FILES)))
tidy: $(TIDY:%.c=$(BUILD)/tidy/%.ok)

# Unit tests link any of the product's objects together. The wrappers and sandbox.c are left out,
# since they define libc's names on purpose.
PRODUCT_OBJECTS = $(filter-out $(BUILD)/obj/pmda/libweave/preload/% %/libweave/api/sandbox.o, \
	$(call objects_under,metrics pmda shell client))
symbols: $(PRODUCT_OBJECTS) $(UNIT_SUPPORT) $(STAGE)/bin/pmweave $(STAGE)/$(PRIVATE)/pmdaweave
	@qa/check-symbols $^

lint:
	@$(call need_packages,$(LINT_PACKAGES))
	@clang-format --dry-run --Werror $(C_FILES)
	@shellcheck $(SHELL_FILES)
	@qa/check-tests
	@qa/check-layers
	@mandoc -Tlint -W warning $(MAN_PAGES)
	@$(SUBMAKE) all test-programs bench-programs symbols tidy BUILD=$(BUILD)/lint WERROR=-Werror

format:
	@clang-format -i $(C_FILES)
