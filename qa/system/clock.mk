CHECK_PACKAGES += nftables tcpdump
TEST_PROGRAMS += $(BUILD)/qa/clock_workload $(BUILD)/qa/clock_warp
BENCH_PROGRAMS += $(BUILD)/qa/clock_workload $(BUILD)/qa/clock_place

$(BUILD)/qa/clock_workload: $(BUILD)/obj/qa/system/clock_workload.o $(STAGE)/lib/libpcp_weave.a
$(BUILD)/qa/clock_warp: $(BUILD)/obj/qa/system/clock_warp.o
$(BUILD)/qa/clock_place: $(BUILD)/obj/qa/bench/clock_place.o $(BUILD)/libagent.a \
	$(BUILD)/libmetrics.a

$(BUILD)/qa/clock_workload $(BUILD)/qa/clock_warp $(BUILD)/qa/clock_place:
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(AGENT_LIBS) $(METRICS_LIBS)
