CHECK_PACKAGES += bats make
# The server runs as a user who may not be able to reach unpacked libraries.
CHECK_PACKAGES += postgresql-client-15 libicu72 libxml2 tzdata
UNPACKED_PACKAGES += postgresql-15

TEST_PROGRAMS += $(BUILD)/actor
BENCH_PROGRAMS += $(BUILD)/actor
$(BUILD)/actor: $(BUILD)/obj/qa/system/causes/actor.o
	@$(LINK) -o $@ $^
