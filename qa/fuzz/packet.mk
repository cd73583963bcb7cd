$(BUILD)/fuzz_packet: $(BUILD)/obj/qa/fuzz/fuzz_packet.o $(BUILD)/obj/client/import/packet/packet.o \
		$(BUILD)/obj/client/import/packet/direction.o $(BUILD)/libmetrics.a
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(METRICS_LIBS)
