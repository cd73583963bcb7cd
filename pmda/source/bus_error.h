/*
 * The agent's one handler of SIGBUS. Sources map files that others can truncate, and touching a
 * page that has gone would otherwise end the agent.
 */
#pragma once

#include <stdbool.h>

/* Runs in the signal handler. It maps something at `address` and returns true, or returns false
 * if the fault is not the source's, which ends the agent. */
typedef bool bus_error_handler(void *address);

/* Sets the calling thread's handler. Calling it again costs nothing. */
void bus_error_catch(bus_error_handler *handler);
