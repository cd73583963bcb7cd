/* pmweave. Each subcommand is a file in cmd/. */
#include "client/cmd/command.h"

int main(int argc, char **argv)
{
    keep_freed_memory();
    return command_main(argc, argv);
}
