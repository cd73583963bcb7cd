BUILD_PACKAGES += libtracefs-dev
INCLUDES += $(call package_cflags,libtracefs)
AGENT_LIBS += -ltracefs
