.PHONY: soak

# As root. `make soak SOAK_SECONDS=3600 SOAK_SEED=7` runs longer, and otherwise; SOAK=flood picks
# one of the parts in qa/soak/run.
soak:
	@$(call need_packages,$(DEMO_PACKAGES) $(CHECK_PACKAGES))
	@$(SUBMAKE) all unpacked $(addprefix $(BUILD)/,soak_producer fetcher settle)
	@WEAVE_BUILD=$(abspath $(BUILD)) qa/soak/run $(SOAK)

TEST_PROGRAMS += $(BUILD)/soak_producer
$(BUILD)/soak_producer: $(BUILD)/obj/qa/soak/producer.o $(STAGE)/lib/libpcp_weave.a
	@$(LINK) -o $@ $^
