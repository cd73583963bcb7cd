# What writes to the rings, behind emit.h. The bash builtin links these too.
EMIT_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard pmda/libweave/*.c pmda/ring/*.c))
$(BUILD)/obj/pmda/libweave/%.o $(BUILD)/obj/pmda/ring/%.o: \
	EXTRA_CFLAGS += -fPIC -fvisibility=hidden -fno-plt
