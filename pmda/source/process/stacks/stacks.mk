BUILD_PACKAGES += libdw-dev libelf-dev
AGENT_LIBS += -ldw -lelf

# What test_stacks samples. It finds them in a folder beside itself.
CHECK_PACKAGES += g++
STACK_PROGRAMS := $(addprefix $(BUILD)/unit/stacks/,pie static stripped plugin.so)
$(BUILD)/unit/test_stacks: | $(STACK_PROGRAMS)
$(BUILD)/unit/stacks/static: KIND := -static -DSTATIC
$(BUILD)/unit/stacks/stripped: KIND := -s -Wl,--export-dynamic-symbol=outer
$(BUILD)/unit/stacks/plugin.so: KIND := -shared -fPIC
$(STACK_PROGRAMS): qa/unit/stacks/busy.cc
	@mkdir -p $(@D)
	@$(CXX) -O2 -pthread -fomit-frame-pointer -fno-optimize-sibling-calls -fno-inline $(KIND) -o $@ $<
