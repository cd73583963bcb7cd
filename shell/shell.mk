BUILD_PACKAGES += bash-builtins
CHECK_PACKAGES += zsh dash busybox openssh-client sudo locales
BENCH_PACKAGES += zsh

SHELL_SCRIPTS := pcp.sh auto.bash portable.sh hook.bash hook.zsh
TEMPLATES += $(foreach file,$(SHELL_SCRIPTS),$(PRIVATE)/$(file)=shell/$(file))

BASH_INCLUDE ?= /usr/include/bash
SHELL_COMMON := $(call objects_under,shell/common metrics/shell)
$(BUILD)/obj/shell/%.o $(BUILD)/obj/metrics/shell/%.o: EXTRA_CFLAGS += -fPIC -fvisibility=hidden -fno-plt
$(BUILD)/obj/shell/builtin/%.o $(BUILD)/tidy/shell/builtin/%.ok: EXTRA_CFLAGS += -DHAVE_CONFIG_H \
	-DSHELL $(addprefix -isystem $(BASH_INCLUDE),/.. / /include /builtins)

# Bound at once, so that a bash that lacks a symbol refuses the builtin and does not die of it.
# Code and constants share a mapping, since each fork copies every one.
STAGED += $(STAGE)/$(PRIVATE)/pcp_trace.so
$(STAGE)/$(PRIVATE)/pcp_trace.so: $(call objects_under,shell/builtin) $(SHELL_COMMON) $(EMIT_OBJECTS) \
		shell/builtin/layout.ld
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -shared -Wl,-z,nodelete,-z,now,-z,noseparate-code,-T,$(filter %.ld,$^) -o $@ $(filter %.o,$^)

STAGED += $(STAGE)/$(PRIVATE)/pcp_trace_helper
$(STAGE)/$(PRIVATE)/pcp_trace_helper: $(call objects_under,shell/helper) $(SHELL_COMMON) $(EMIT_OBJECTS) \
		$(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -o $@ $^
