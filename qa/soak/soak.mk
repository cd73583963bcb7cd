.PHONY: soak

# As root. `make soak SOAK_SECONDS=3600 SOAK_SEED=7` runs longer, and otherwise.
soak:
	@$(call need_packages,$(DEMO_PACKAGES) $(CHECK_PACKAGES))
	@$(SUBMAKE) all $(BUILD)/soak_markers
	@WEAVE_BUILD=$(abspath $(BUILD)) qa/soak/run

TEST_PROGRAMS += $(BUILD)/soak_markers
$(BUILD)/soak_markers: $(BUILD)/obj/qa/soak/markers.o $(STAGE)/lib/libpcp_weave.a
	@$(LINK) -o $@ $^
