# `make fuzz` gives each target a short, seeded run. FUZZ=NAME picks one, and FUZZ_RUNS its length.

.PHONY: fuzz fuzz-targets

FUZZ_PACKAGES := clang libclang-rt-dev
FUZZ ?= $(patsubst qa/fuzz/fuzz_%.c,%,$(wildcard qa/fuzz/fuzz_*.c))
FUZZ_RUNS ?= 30000
# These take milliseconds a run, and get a tenth as many.
FUZZ_SLOW := archive log_format log_line

$(BUILD)/fuzz_%: $(BUILD)/obj/qa/fuzz/fuzz_%.o $(BUILD)/libagent.a $(BUILD)/libmetrics.a
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(AGENT_LIBS) $(METRICS_LIBS)

fuzz-targets: $(FUZZ:%=fuzz-%)
.PHONY: $(FUZZ:%=fuzz-%)
$(FUZZ:%=fuzz-%): fuzz-%: $(BUILD)/fuzz_%
	@corpus=$(BUILD)/corpus/$*; rm -rf $$corpus; mkdir -p $$corpus; \
	$< -seed=1 -runs=$$(($(FUZZ_RUNS) / $(if $(filter $*,$(FUZZ_SLOW)),10,1))) \
		-artifact_prefix=$(BUILD)/ $$corpus $(wildcard qa/fuzz/seeds/$*) >$$corpus.log 2>&1 || \
		{ tail -n 60 $$corpus.log; exit 1; }; \
	echo "fuzz_$*: $$(tail -n 1 $$corpus.log)"

fuzz:
	@$(call need_packages,$(FUZZ_PACKAGES))
	@$(SUBMAKE) fuzz-targets BUILD=$(BUILD)/fuzz CC=clang CFLAGS='-O1 -g' \
		SANITIZE=address,undefined,fuzzer-no-link
