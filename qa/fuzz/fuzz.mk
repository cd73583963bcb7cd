# `make fuzz` gives each target a short, seeded run. FUZZ=NAME picks one, and FUZZ_RUNS its length.

.PHONY: fuzz fuzz-targets

FUZZ_PACKAGES := clang libclang-rt-dev
FUZZ ?= $(patsubst qa/fuzz/fuzz_%.c,%,$(wildcard qa/fuzz/fuzz_*.c))
FUZZ_RUNS ?= 30000
# These take milliseconds a run, and get a tenth as many.
FUZZ_SLOW := archive log_format log_line

$(BUILD)/fuzz_%: $(BUILD)/obj/qa/fuzz/fuzz_%.o $(BUILD)/libagent.a $(BUILD)/libmetrics.a
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(AGENT_LIBS) $(METRICS_LIBS)

fuzz-targets: $(FUZZ:%=$(BUILD)/fuzz_%)
	@set -e; for name in $(FUZZ); do \
		corpus=$(BUILD)/corpus/$$name; rm -rf $$corpus; mkdir -p $$corpus; \
		case " $(FUZZ_SLOW) " in *" $$name "*) runs=$$(($(FUZZ_RUNS) / 10)) ;; *) runs=$(FUZZ_RUNS) ;; esac; \
		$(BUILD)/fuzz_$$name -seed=1 -runs=$$runs -artifact_prefix=$(BUILD)/ $$corpus \
			$$(ls -d qa/fuzz/seeds/$$name 2>/dev/null) >$$corpus.log 2>&1 || \
			{ tail -n 60 $$corpus.log; exit 1; }; \
		echo "fuzz_$$name: $$(tail -n 1 $$corpus.log)"; \
	done

fuzz:
	@$(call need_packages,$(FUZZ_PACKAGES))
	@$(SUBMAKE) fuzz-targets BUILD=$(BUILD)/fuzz CC=clang CFLAGS='-O1 -g' \
		SANITIZE=address,undefined,fuzzer-no-link
