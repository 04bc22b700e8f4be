// Stands in for one of Slurm's plugins, which hangs in a driver until a byte arrives.

#include <unistd.h>

extern "C" int read_device(int descriptor) {
    char byte = 0;
    return read(descriptor, &byte, 1) == 1 ? byte : -1;
}
