/* Preloaded, it makes every sync take 5 ms longer, as on a slower disk. */
#include <sys/syscall.h>
#include <unistd.h>

#define DELAY_US 5000

int fsync(int fd)
{
    usleep(DELAY_US);
    return (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    usleep(DELAY_US);
    return (int)syscall(SYS_fdatasync, fildes);
}
