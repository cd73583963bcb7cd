# shellcheck shell=bash
# The manual's examples that trace the whole system.

# shellcheck source=../system/example_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/example_lib.sh"

test_the_disk_requests_of_a_server() {
    [[ -d /later && $HOSTNAME == guest ]] || fail "this is for the guest of 'make check-vm'"
    start_host host
    background sh -c 'while dd if=/dev/vda of=/dev/null bs=4096 count=1 iflag=direct status=none
        do sleep 1; done'
    read_examples weave-kernel.5 4 812 $!
    follow_example 3 block:read true
}
