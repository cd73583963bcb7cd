BENCH_PROGRAMS += $(BUILD)/bench/kernel_peer
$(BUILD)/bench/kernel_peer: $(BUILD)/obj/qa/bench/kernel_peer.o
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ -ltracefs -ltraceevent
