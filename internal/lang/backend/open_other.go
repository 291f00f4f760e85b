//go:build !linux

package backend

import (
	"context"
	"io/fs"
	"os"
)

// open waits for a named pipe to have a writer, until ctx ends.
func open(ctx context.Context, path string) (*os.File, error) {
	standIn := make(chan *os.File, 1)
	stop := context.AfterFunc(ctx, func() {
		defer close(standIn)
		// Only a writer ends that wait. With O_RDWR we are one, and need no reader.
		if info, err := os.Stat(path); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
			return
		}
		if writer, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
			standIn <- writer
		}
	})
	file, err := os.Open(path)
	if !stop() {
		// Closed any later, our writer would give the pipe's next reader an empty file.
		for writer := range standIn {
			_ = writer.Close() // Nothing was written.
		}
	}
	return file, err
}

// awaitWriter has nothing to do, since open has waited.
func awaitWriter(*os.File) error { return nil }
