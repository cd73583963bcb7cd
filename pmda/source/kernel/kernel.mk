BUILD_PACKAGES += libtracefs-dev libelf-dev
INCLUDES += $(call package_cflags,libtracefs)
AGENT_LIBS += -ltracefs -lelf
