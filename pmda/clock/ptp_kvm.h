/* The device through which a KVM guest reads its host's wall clock. One thread. */
#pragma once

#include "pmda/clock/peer.h"

struct ptp_kvm {
    int descriptor; /* or -1 */
    int64_t retry;  /* the raw time until which it is left alone, after a failure */
    struct error problem;
};

/* Opens the device if need be. The guest's times are raw. False with `problem`. */
bool ptp_kvm_read(struct ptp_kvm *device, struct kvm_reading *reading);
