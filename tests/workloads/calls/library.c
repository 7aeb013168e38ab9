/* A shared library, for control.cpp. */
#include <unistd.h>

int look_up(int key) { return usleep(5000) + key; }
