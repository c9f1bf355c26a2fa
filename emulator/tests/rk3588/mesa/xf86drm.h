/* The one function of libdrm that Mesa's rocket driver uses. */
#include <sys/ioctl.h>

int drmIoctl(int file, unsigned long request, void *argument);
