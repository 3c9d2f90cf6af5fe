#include "ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "settings.h"

/* A process owns row N while it holds a file lock on byte N. Byte ROWS guards the whole table. */
enum { ROWS = 32 };

static size_t (*rows)[MAX_DEVICES];
static int file, own_row;

static struct flock byte_lock(int byte, short type)
{
    return (struct flock){.l_type = type, .l_start = byte, .l_len = 1};
}

static void set_lock(int byte, short type)
{
    struct flock lock = byte_lock(byte, type);
    while (fcntl(file, F_SETLKW, &lock) != 0)
        if (errno != EINTR)
            die("cannot lock SIMCUDA_MACHINE: %s", strerror(errno));
}

static bool belongs_to_another(int row)
{
    struct flock lock = byte_lock(row, F_WRLCK);
    return fcntl(file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static void join_machine(void)
{
    const char *path = settings()->machine;
    size_t size = ROWS * sizeof *rows;
    file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)
                : memfd_create("simcuda-ledger", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)size) != 0)
        die("cannot open SIMCUDA_MACHINE: %s", strerror(errno));
    rows = (void *)map_pages(NULL, size, PROT_READ | PROT_WRITE, file, 0);
    set_lock(ROWS, F_WRLCK);
    while (belongs_to_another(own_row))
        if (++own_row == ROWS)
            die("more than %d processes share SIMCUDA_MACHINE", ROWS);
    set_lock(own_row, F_WRLCK);
    memset(rows[own_row], 0, sizeof *rows);
    set_lock(ROWS, F_UNLCK);
}

/* Takes `size` bytes if they are there, and returns how many were free before. */
static size_t take(int device, size_t size)
{
    if (!rows)
        join_machine();
    set_lock(ROWS, F_WRLCK);
    size_t available = settings()->memory;
    for (int row = 0; row < ROWS; row++)
        if (rows[row][device] && (row == own_row || belongs_to_another(row)))
            available -= rows[row][device];
    if (size <= available)
        rows[own_row][device] += size;
    set_lock(ROWS, F_UNLCK);
    return available;
}

CUresult ledger_charge(int device, size_t size)
{
    return size <= take(device, size) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

void ledger_refund(int device, size_t size)
{
    rows[own_row][device] -= size;
}

size_t ledger_free_bytes(int device)
{
    return take(device, 0);
}
