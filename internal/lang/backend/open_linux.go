package backend

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// open does not wait for a named pipe to have a writer. Nothing could end that
// wait if the pipe were removed, or were not ours to write to.
func open(_ context.Context, path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, unix.EWOULDBLOCK) {
		// A file server has a lease on this regular file. The kernel bounds the wait for it.
		return os.Open(path)
	}
	return file, err
}

// awaitWriter waits until a pipe has data, its writer has come and gone, or it is
// closed. Read any earlier, it would seem empty.
func awaitWriter(pipe *os.File) error {
	conn, err := pipe.SyscallConn()
	if err != nil {
		return err
	}
	var pollErr error
	err = conn.Read(func(fd uintptr) bool {
		for {
			var ready int
			ready, pollErr = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if !errors.Is(pollErr, unix.EINTR) {
				return ready != 0
			}
		}
	})
	return errors.Join(err, pollErr)
}
